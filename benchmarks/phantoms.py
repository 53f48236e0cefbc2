"""How exact and how quick the phantoms are: 30 of each kind, with gaps from 0 to 3 mm."""

import time

import numpy as np
from scipy import ndimage

from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.outline import normals
from napari_alssm.measure.condyles import LOCATIONS, trace_profile
from napari_alssm.measure.reading import to_pixels, to_plane
from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee


def find_edges(phantom):
    """The offset in pixels, outwards from each outline point, of the steepest grey; not on a plateau."""
    offsets, pixels, found = np.linspace(-1, 1, 21), phantom.image.pixels.astype(float), []
    for outline in phantom.outlines:
        at = outline.points[:, None] + offsets[:, None] * normals(outline.points, outline.closed)[:, None]
        on_plateau = (outline.name == "tibia") & (normals(outline.points, False)[:, 0] < 0)
        at = at[inside_frame(outline.points, pixels.shape, 8) & ~on_plateau]
        grey = ndimage.map_coordinates(pixels, np.moveaxis(at, -1, 0), order=5)
        square, linear, _ = np.polyfit((offsets[1:] + offsets[:-1]) / 2, np.diff(grey).T, 2)
        found.append(-linear / (2 * square))
    return np.concatenate(found)


def find_crests(phantom):
    """How many millimetres the brightest grey lies under the tibia's outline, at each fixed location."""
    profile = trace_profile(
        *(to_plane(each.points[None], False, None) for each in phantom.outlines), phantom.side
    )
    offsets, columns = np.linspace(-0.6, 0.6, 121), np.r_[40:71:5, 150:191:5]
    heights = profile.floor[0, columns] - offsets[:, None] / phantom.image.spacing[0]
    at = to_pixels(profile.place(np.tile(LOCATIONS[columns], len(offsets)), heights.reshape(1, -1)), None)[0]
    grey = ndimage.map_coordinates(phantom.image.pixels.astype(float), at.T).reshape(heights.shape)
    return offsets[grey.argmax(axis=0)]


if __name__ == "__main__":
    for simulate in (simulate_finger, simulate_knee):
        seconds, errors = [], {}
        for seed, gap in enumerate(np.linspace(0, 3, 30)):
            start = time.process_time()
            phantom = simulate(seed, gaps=gap)
            seconds.append(time.process_time() - start)
            for key, value in phantom.truth.items():
                if key.endswith(("jsw", "jsw_mean", "medial", "lateral")):
                    errors.setdefault(key.split("/")[1], []).append(abs(value - gap))
        print(f"{phantom.anatomy.name}: {1000 * np.median(seconds):.0f} ms, {phantom.image.pixels.shape}")
        print("  worst gap error, mm:", {name: f"{max(values):.4f}" for name, values in errors.items()})
        for mapped in (False, True):
            edges = np.concatenate([find_edges(simulate(n, noise=0, log_mapped=mapped)) for n in range(5)])
            print(
                f"  edge offset, px (5, 50, 95%), log_mapped={mapped}:",
                np.percentile(edges, [5, 50, 95]).round(3),
            )
    for spacing in (0.1, 0.3):
        crests = np.concatenate([find_crests(simulate_knee(n, noise=0, spacing=spacing)) for n in range(5)])
        print(
            f"  crest offset, mm (5, 50, 95%), at {spacing} mm:", np.percentile(crests, [5, 50, 95]).round(2)
        )
