"""Correspondence against equal arc length, on compactness and leave-one-out reconstruction.

python benchmarks/correspondence.py DATASET...
"""

import sys

import numpy as np

import napari_alssm as alssm
from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.geometry.align import match_arc_length
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.register import find_mirrored, reflect, register_bone
from napari_alssm.geometry.similarity import fit_similarity
from napari_alssm.training.examples import list_examples
from napari_alssm.training.shapes import collect_curves

MODES = 6


def judge(
    shapes: np.ndarray, drawn: np.ndarray, curves: list[tuple[np.ndarray, float]], closed: bool
) -> tuple[float, float]:
    """The shapes' total sd, and the mean distance in pixels from a left-out shape, rebuilt, to its curve.

    The distance is to the curve, so neither method gains from where its points lie along it.
    """
    flat, errors = shapes.reshape(len(shapes), -1), []
    for index, (curve, size) in enumerate(curves):
        others = np.delete(flat, index, axis=0)
        axes = np.linalg.svd(others - others.mean(axis=0), full_matrices=False)[2][:MODES]
        known, mean = drawn[index].repeat(2), others.mean(axis=0)
        weights = np.linalg.lstsq(axes.T[known], (flat[index] - mean)[known])[0]
        nearest = find_nearest((mean + weights @ axes)[known].reshape(-1, 2), curve, closed)
        errors.append(size * np.abs(nearest.distance[nearest.beside]).mean())
    return float(np.sqrt(shapes.var(axis=0).sum(axis=1).mean())), float(np.mean(errors))


def compare(curves: dict[int, np.ndarray], closed: bool) -> dict[str, tuple[float, float]]:
    bone = register_bone(curves, closed)
    aligned = [pose.inverse()(curve) for pose, curve in zip(bone.poses, curves.values(), strict=True)]
    sizes = [abs(pose.factor) for pose in bone.poses]
    template = match_arc_length(bone.mean[bone.usual_span()], bone.mean, closed)
    even = [match_arc_length(curve, template, closed) for curve in aligned]
    moves = [fit_similarity(points, template) for points in even]
    return {
        "equal arc length": judge(
            np.array([move(points) for move, points in zip(moves, even, strict=True)]),
            np.ones_like(bone.drawn),
            [
                (move(curve), size / abs(move.factor))
                for move, curve, size in zip(moves, aligned, sizes, strict=True)
            ],
            closed,
        ),
        "correspondence": judge(bone.shapes, bone.drawn, list(zip(aligned, sizes, strict=True)), closed),
    }


def read_bones(folder: str) -> dict[str, tuple[dict[int, np.ndarray], bool]]:
    cases = alssm.read_dataset(folder)
    anatomy = infer_anatomy([case.outlines for case in cases])
    examples = [example for case in cases for example in list_examples(case, anatomy)]
    bones = {name: collect_curves(examples, name) for name in anatomy.bone_names}
    mirrored = find_mirrored(list(bones.values()), [None] * len(examples))
    return {name: (reflect(curves, mirrored), closed) for name, (curves, closed) in bones.items()}


if __name__ == "__main__":
    print(f"| bone | method | total sd (radii) | left-out error, {MODES} modes (px) |\n|---|---|---|---|")
    for folder in sys.argv[1:]:
        for name, bone in read_bones(folder).items():
            for method, (spread, error) in compare(*bone).items():
                print(f"| {name} | {method} | {spread:.4f} | {error:.2f} |")
