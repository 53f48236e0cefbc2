"""The actions by which a new fit, or a correction, takes its place among those of a record."""

from dataclasses import replace
from itertools import count

import numpy as np
import shapely

from napari_alssm.result import Instance, Result
from napari_alssm.study.record.schema import Action, Box
from napari_alssm.study.record.verdicts import Verdicts

SAME_INSTANCE = 0.5
"""Two outlines are of one bone or instance if their hulls share this much of the smaller one."""


def keep_result(
    verdicts: Verdicts, result: Result, automatic: Result, box: Box | None = None
) -> list[Action]:
    """Keep a fit and its correction, as far as they are new."""
    actions = keep_fit(verdicts, automatic, box)
    if box is not None:
        result = _name_boxed(verdicts, result)
    return actions + keep_correction(verdicts.after(actions), result, doubting=len(result.anchors) > 0)


def keep_fit(verdicts: Verdicts, automatic: Result, box: Box | None = None) -> list[Action]:
    """A fit of the whole image takes the place of all instances, and one in a box joins the others."""
    if box is not None:
        automatic = _name_boxed(verdicts, automatic)
    parts, fits, renamed = automatic.split(), verdicts.fits, {}
    for name, fit in fits.items() if box is None else ():
        is_lone = len(fits) == len(parts) == 1
        twin = (
            automatic.instances[0] if is_lone else _find_twin(fit.automatic.instances[0], automatic.instances)
        )
        if (successor := twin.name if twin else name if name in parts else "") != name:
            renamed[name] = successor
    new = tuple(
        part.instances[0]
        for name, part in parts.items()
        if name in renamed or name not in fits or _differ(part, fits[name].automatic)
    )
    action = Action(kind="fit", result=replace(automatic, instances=new), box=box, renamed=renamed)
    return [action] if new or renamed or verdicts.origin is None else []


def keep_correction(verdicts: Verdicts, result: Result, doubting: bool = True) -> list[Action]:
    """With `doubting`, an accepted joint at which a point is new or gone is accepted no longer."""
    changed, doubted = [], set()
    for name, part in result.split().items():
        before = verdicts.fits[name].result
        if not _compare_points(part, before) and part.anchor_bones == before.anchor_bones:
            continue
        changed.append(replace(part.instances[0], posterior={}))
        middles = np.nan_to_num([each.segment.mean(axis=0) for each in part.measures], nan=np.inf)
        for key, accepted in verdicts.accepted.items() if doubting else ():
            for point in _compare_points(part, accepted.result):
                if key == (name, part.measures[np.linalg.norm(middles - point, axis=1).argmin()].joint):
                    doubted.add(key)
    actions = [Action(kind="correct", result=replace(result, instances=tuple(changed)))] if changed else []
    return actions + withdraw(verdicts, doubted)


def _compare_points(one: Result, other: Result) -> set[tuple]:
    return set(map(tuple, one.anchors)) ^ set(map(tuple, other.anchors))


def withdraw(verdicts: Verdicts, joints: set[tuple[str, str]]) -> list[Action]:
    """The action, if one is needed, after which none of these joints is accepted."""
    accepted = tuple(key for key in verdicts.accepted if key in joints)
    return [Action(kind="withdraw", joints=accepted)] if accepted else []


def _differ(new: Result, old: Result) -> bool:
    def describe(result: Result) -> tuple:
        instance = result.instances[0]
        return instance.side, instance.flags, [(bone.name, bone.mean.shape) for bone in instance.bones]

    if describe(new) != describe(old):
        return True
    # A result that was gathered from the record names one model for all, and has no samples.
    pairs = list(zip(new.instances[0].bones, old.instances[0].bones, strict=True))
    is_fresh = any(len(bone.samples) for bone, _ in pairs)
    if is_fresh and (new.model, new.method, new.version) != (old.model, old.method, old.version):
        return True
    lacks_posterior = bool(new.instances[0].posterior) and not old.instances[0].posterior
    return lacks_posterior or not all(np.allclose(one.mean, other.mean, 0, 1e-3) for one, other in pairs)


def overlap(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two sets of (N, 2) points outline the same thing."""
    hulls = shapely.convex_hull([shapely.multipoints(one), shapely.multipoints(other)])
    return bool(shapely.intersection(*hulls).area > SAME_INSTANCE * min(shapely.area(hulls)))


def _find_twin(instance: Instance, others: tuple[Instance, ...]) -> Instance | None:
    def gather(each: Instance) -> np.ndarray:
        return np.vstack([bone.mean for bone in each.bones])

    candidates = (each for each in others if instance.bones and each.bones)
    return next((each for each in candidates if overlap(gather(instance), gather(each))), None)


def _name_boxed(verdicts: Verdicts, result: Result) -> Result:
    """A boxed instance takes the name and side of the one that it lies on: a box shows little of its limb."""
    known = tuple(fit.automatic.instances[0] for fit in verdicts.fits.values())
    instances = []
    for instance in result.instances:
        name = instance.name
        if twin := _find_twin(instance, known):
            name, instance = twin.name, replace(instance, side=twin.side, side_source=twin.side_source)
        elif name == result.anatomy.name and name in verdicts.fits:
            name = next(free for number in count(2) if (free := f"{name}-{number}") not in verdicts.fits)
        measures = instance.measures and tuple(replace(each, instance=name) for each in instance.measures)
        instances.append(replace(instance, name=name, measures=measures))
    return replace(result, instances=tuple(instances))
