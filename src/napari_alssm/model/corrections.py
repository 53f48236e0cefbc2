"""Correcting a result: each of a person's points conditions the instance that it is nearest to."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.fitting.correct import condition
from napari_alssm.fitting.draws import draw_laplace
from napari_alssm.result import Result

if TYPE_CHECKING:
    from napari_alssm.fitting.instance_fit import InstanceFit
    from napari_alssm.model.model import Model


def correct_result(model: Model, result: Result, points: np.ndarray, bones: Sequence[str | None]) -> Result:
    """The work of `Model.correct`. `bones` has an entry for each point."""
    instance_fits, automatic = next(each.state for each in result.instances if each.bones)
    owners = np.array([_find_owner(automatic, *each) for each in zip(points, bones, strict=True)], int)
    own = [np.flatnonzero(owners == number) for number in range(len(instance_fits))]
    corrected = automatic
    if len(points):
        anew = [
            _condition(model, instance_fit, points[chosen], [bones[each] for each in chosen.tolist()])
            for instance_fit, chosen in zip(instance_fits, own, strict=True)
        ]
        corrected = model.report(instance_fits[0].detection.view.image, anew, "fit/default")
    instances = [
        replace(instance, anchors=points[chosen], state=(instance_fits, automatic))
        for instance, chosen in zip(corrected.instances, own, strict=False)
    ]
    return replace(corrected, instances=(*instances, *automatic.instances[len(instance_fits) :]))


def _condition(
    model: Model, instance_fit: InstanceFit, points: np.ndarray, bones: Sequence[str | None]
) -> InstanceFit:
    draws = None
    if len(points):
        numbers = [model.anatomy.bone_names.index(name) if name else None for name in bones]
        anchors = instance_fit.detection.view.from_image(points)
        fit = condition(instance_fit.fit, instance_fit.draws.sd, model.template, anchors, numbers)
        draws = draw_laplace(fit, model.template, instance_fit.seed)
    return replace(instance_fit, reported=draws, doubts=())


def _find_owner(result: Result, point: np.ndarray, bone: str | None) -> int:
    """The number of the instance whose outline, of that bone if one is named, passes nearest to a point."""
    distances = [
        (np.linalg.norm(each.mean - point, axis=1).min(), number)
        for number, instance in enumerate(result.instances)
        for each in instance.bones
        if bone in (None, each.name)
    ]
    if not distances:
        raise InputError(f"{result.image or 'The image'} has no outline of {bone} to correct.")
    return min(distances)[1]
