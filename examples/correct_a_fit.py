"""Correct a fit with points on the true edge, placed where it is furthest off."""

import numpy as np

import napari_alssm as alssm

model, phantom = alssm.load_model("knee"), alssm.simulate_knee(seed=100, noise=0.3)
true_edge = phantom.outlines[0].points


def measure_errors(result):
    femur = result.outlines[0]
    nearest = alssm.find_nearest(true_edge, femur.points, femur.closed)
    return np.abs(nearest.distance) * nearest.beside


automatic = result = model.fit(phantom.image)
anchors = []
for _ in range(4):
    errors = measure_errors(result)
    print(
        f"{len(anchors)} points: the femur is {errors.mean():.2f} px off, and {errors.max():.2f} px at worst"
    )
    anchors.append(true_edge[errors.argmax()])
    result = model.correct(automatic, anchors)
