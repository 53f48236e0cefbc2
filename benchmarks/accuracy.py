"""The default fit against labels, against its own network, on phantoms, and after corrections.

python benchmarks/accuracy.py labels DATASET MODEL...   with several models, model k takes cases k, k + K, ...
python benchmarks/accuracy.py folds DATASET OUT [K]     trains those K models with default settings first
python benchmarks/accuracy.py phantoms MODEL            a model of simulated fingers, on 200 unseen ones
python benchmarks/accuracy.py corrections DATASET MODEL
"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.spatial import cKDTree
from skimage.measure import find_contours

import napari_alssm as alssm
from napari_alssm.evaluation.outline_error import FAILURE, MARGIN, compare_outlines
from napari_alssm.geometry.distance import find_nearest, inside_frame, pixel_centres
from napari_alssm.geometry.outline import resample

AWAY = 5.0
"""After a correction, outline within this many pixels of a placed point is not scored."""


def trace_network(model: alssm.Model, image: alssm.Radiograph, passes: int) -> list[alssm.Outline]:
    """The longest zero contour of the very logits that the fit used, or of their first pass alone."""
    detection = model.find(alssm.Radiograph(image.pixels))[0].detection
    view = detection.view
    seen = view.sees(pixel_centres(view.shape), 0).reshape(view.shape)
    logits = np.pad(
        np.where(seen, detection.logits[:passes, :-1].mean(axis=0), -9),
        ((0,), (1,), (1,)),
        constant_values=-9,
    )
    return [
        alssm.Outline(name, view.to_image(max(find_contours(each, 0), key=len) - 1), closed=True)
        for name, each in zip(model.anatomy.bone_names, logits, strict=True)
    ]


def measure_offsets(one: alssm.Outline, other: alssm.Outline, shape: tuple[int, ...]) -> np.ndarray:
    """(row, column, distance to `other`) along the scored part of `one`."""
    points = resample(one.points, one.closed, 1000)
    points = points[inside_frame(points, shape, MARGIN)]
    return np.column_stack(
        [
            points,
            np.abs(find_nearest(points, resample(other.points, other.closed, 1000), other.closed).distance),
        ]
    )


def score_labels(dataset: str, *paths: str) -> None:
    cases, rows, seconds = alssm.read_dataset(dataset), [], []
    for fold, model in enumerate(map(alssm.load_model, paths)):
        for case in cases[fold :: len(paths)]:
            image, start = case.read(), time.perf_counter()
            result = model.fit(alssm.Radiograph(image.pixels))
            seconds.append(time.perf_counter() - start)
            methods = {"fit": result.outlines}
            for name, passes in (("network", 1), ("network, both passes", 2)):
                methods[name] = trace_network(model, image, passes) if result.instances else []
            methods["preset alssm"] = model.fit(image, preset="alssm").outlines
            for label in case.outlines:
                row = {
                    name: compare_outlines(each, label, image.pixels.shape).distance
                    for name, each in methods.items()
                }
                rows.append(
                    row
                    | {
                        "flagged": result.status != "ok",
                        "silent": result.status == "ok" and row["fit"] > FAILURE,
                    }
                )
    print(pd.DataFrame(rows).mean().round(3).to_string())
    print("seconds a fit, median and 90th percentile:", np.percentile(seconds, [50, 90]).round(3))


def cross_validate(dataset: str, out: str, folds: str = "4") -> None:
    cases, paths = (
        alssm.read_dataset(dataset),
        [Path(out, f"fold-{fold}.alssm") for fold in range(int(folds))],
    )
    for fold, path in enumerate(paths):
        alssm.train([case for index, case in enumerate(cases) if index % len(paths) != fold]).save(path)
    score_labels(dataset, *map(str, paths))


def score_phantoms(path: str, count: str = "200") -> None:
    model, rows = alssm.load_model(path), []
    gaps = np.random.default_rng(0).uniform(0, 3, (int(count), 3))
    for noise in (0.1, 0.2):
        for seed, chosen in enumerate(gaps, 10_000):
            phantom = alssm.simulate_finger(
                seed, gaps=dict(zip(("DIP", "PIP", "MCP"), chosen, strict=True)), noise=noise
            )
            result = model.fit(phantom.image)
            assert result.instances, result.message
            for each in result.measures:
                exact = phantom.truth[key := f"{each.joint}/{each.measure}"]
                error, covered = each.value - exact, each.lower <= exact <= each.upper
                rows.append(
                    {
                        "noise": noise,
                        "measure": key,
                        "gap": exact,
                        "error": abs(error),
                        "bias": error,
                        "coverage": covered,
                    }
                )
    table, figures = pd.DataFrame(rows), ["error", "bias", "coverage"]
    for group in ("measure", pd.cut(table.gap, [-0.1, 0.5, 1, 2, 3.5]), np.full(len(table), "all")):
        print(table.groupby(["noise", group], observed=True)[figures].mean().round(3))


def score_corrections(dataset: str, path: str) -> None:
    """Three points, each where the label is furthest from the outline, on the worst tenth of the images."""
    model, fits = alssm.load_model(path), []

    def measure_error(result: alssm.Result, labels: dict, anchors: list) -> float:
        means = []
        for outline in result.outlines:
            for pair in ((outline, labels[outline.name]), (labels[outline.name], outline)):
                offsets = measure_offsets(*pair, result.image_shape)
                means.append(
                    offsets[cKDTree(anchors or [[-99, -99]]).query(offsets[:, :2])[0] > AWAY, 2].mean()
                )
        return float(np.mean(means))

    for case in alssm.read_dataset(dataset):
        if (result := model.fit(case.read())).instances:
            fits.append((result, {label.name: label for label in case.outlines}))
    rows = []
    for result, labels in sorted(fits, key=lambda fit: measure_error(*fit, []))[-(len(fits) // 10) :]:
        corrected, anchors, bones = result, [], []
        for _ in range(3):
            offsets = {
                each.name: measure_offsets(labels[each.name], each, result.image_shape)
                for each in corrected.outlines
            }
            bones.append(max(offsets, key=lambda name: offsets[name][:, 2].max()))
            anchors.append(offsets[bones[-1]][offsets[bones[-1]][:, 2].argmax(), :2])
            corrected = model.correct(result, anchors, bones)
        results = {
            "before": result,
            "bones named": corrected,
            "bones guessed": model.correct(result, anchors),
        }
        rows.append({name: measure_error(each, labels, anchors) for name, each in results.items()})
    print(pd.DataFrame(rows).mean().round(3).to_string())
    print("median image:", np.median([measure_error(*fit, []) for fit in fits]).round(3))


if __name__ == "__main__":
    parts = {
        "labels": score_labels,
        "folds": cross_validate,
        "phantoms": score_phantoms,
        "corrections": score_corrections,
    }
    parts[sys.argv[1]](*sys.argv[2:])
