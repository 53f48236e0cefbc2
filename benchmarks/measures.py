"""CPU time of all measures on 200 samples of 220 points a bone, and `jsw` against the paper's wording."""

import time
import timeit
from dataclasses import replace

import numpy as np
import shapely

from napari_alssm.geometry.outline import resample
from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.result import BonePosterior, Instance, Result


def time_measures(phantom):
    rng = np.random.default_rng(0)
    bones = []
    for outline in phantom.outlines:
        mean = resample(outline.points, outline.closed, 220)
        samples = mean + rng.normal(0, 0.3, (200, 220, 2))
        bones.append(BonePosterior(outline.name, outline.closed, mean, mean, samples, np.ones(220)))
    result = Result("phantom", phantom.anatomy, (Instance("one", tuple(bones), appears_as=phantom.side),))
    return np.median(
        timeit.repeat(lambda: replace(result).measures, timer=time.process_time, number=1, repeat=31)
    )


def measure_as_printed(upper, lower):
    """The least mean of 10 successive distances, out of 110 around the lower bone."""
    distances = shapely.distance(shapely.points(resample(lower, True, 110)), shapely.LinearRing(upper))
    return np.convolve(np.tile(distances, 2), np.full(10, 0.1), "valid").min()


if __name__ == "__main__":
    for phantom in (simulate_finger(), simulate_knee()):
        print(f"{phantom.anatomy.name}: {1000 * time_measures(phantom):.1f} ms")
    fingers = [simulate_finger(seed, spacing=1) for seed in range(30)]
    for joint in fingers[0].anatomy.joints:
        excess = [
            measure_as_printed(
                *(outline.points for outline in finger.outlines if outline.name in joint.bones)
            )
            - finger.truth[f"{joint.name}/jsw"]
            for finger in fingers
        ]
        print(f"{joint.name}: 10 of 110 points reads {np.mean(excess):+.3f} mm (at most {max(excess):+.3f})")
