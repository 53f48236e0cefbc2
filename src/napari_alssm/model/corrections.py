"""Correcting a result: each of a person's points conditions the instance that it is nearest to."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.fitting.calibration import VarianceFactors
from napari_alssm.fitting.correct import condition
from napari_alssm.fitting.draws import draw_laplace
from napari_alssm.fitting.linearised import unpack_posterior
from napari_alssm.fitting.rims import draw_rims
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template
from napari_alssm.result import Instance, Result

METHOD = "fit/default"
"""A corrected result is always the default fit's posterior, given the points."""
_OF_THE_SAMPLER = ("not_converged", "uncalibrated")


def correct_result(
    result: Result,
    points: np.ndarray,
    bones: Sequence[str | None],
    prior: SkeletonPrior,
    template: Template,
    factors: VarianceFactors,
) -> Result:
    """The work of `Model.correct`. `bones` has an entry for each point."""
    result = result.uncorrected or result
    if not len(points) and not len(result.anchors):
        return result
    owners = np.array([_find_owner(result, *each) for each in zip(points, bones, strict=True)], int)
    names = result.anatomy.bone_names

    def correct(number: int, instance: Instance) -> Instance:
        own = np.flatnonzero(owners == number).tolist()
        if not instance.bones or (result.method == METHOD and not own and not len(instance.anchors)):
            return instance
        if not instance.posterior:
            raise InputError(
                f"This result of {result.image or 'the image'} holds no posterior: fit it again."
            )
        fit, sd, view, seed, noise_factor = unpack_posterior(instance.posterior, prior)
        named = tuple(bones[each] for each in own)
        if own:
            numbers = [names.index(name) if name else None for name in named]
            fit = condition(fit, sd, template, view.from_image(points[own]), numbers)
        draws = draw_laplace(fit, template, seed)
        corrected = replace(
            instance,
            bones=draws.to_bones(view, template, names, factors.points * noise_factor),
            flags=tuple(flag for flag in instance.flags if flag.code not in _OF_THE_SAMPLER),
            anchors=points[own],
            anchor_bones=named,
            measures=None,
        )
        return draw_rims(corrected, result.spacing, seed)

    instances = tuple(correct(*each) for each in enumerate(result.instances))
    return replace(
        result, instances=instances, method=METHOD, interval_scales=factors.measures, uncorrected=result
    )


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
