"""The actions by which a new fit, or a correction, takes its place among those of a record."""

from dataclasses import replace
from itertools import count

import numpy as np
import shapely

from napari_alssm.result import Instance, Result
from napari_alssm.study.record.schema import Action, Box
from napari_alssm.study.record.verdicts import Verdicts

SAME_INSTANCE = 0.5
"""Two fits are of one instance if their hulls share this much of the smaller one."""


def keep_result(
    verdicts: Verdicts, result: Result, automatic: Result, box: Box | None = None
) -> list[Action]:
    """Keep a fit and its correction, as far as they are new. What a box finds joins the other instances."""
    if box is not None:
        if not automatic.instances and verdicts.fits:
            return []
        automatic, result = (_name_boxed(verdicts, each) for each in (automatic, result))
    parts = automatic.split()
    new = [
        name
        for name, part in parts.items()
        if name not in verdicts.fits or _differ(part, verdicts.fits[name].automatic)
    ]
    renamed = {}
    for name, fit in verdicts.fits.items() if box is None else ():
        lone = automatic.instances if len(verdicts.fits) == len(parts) == 1 else ()
        twin = next(iter(lone), None) or _find_twin(fit.automatic.instances[0], automatic.instances)
        if (successor := twin.name if twin else name if name in parts else "") != name:
            renamed[name] = successor
    actions = []
    if new or renamed or verdicts.origin is None:
        instances = tuple(parts[name].instances[0] for name in parts if name in new or name in renamed)
        actions = [
            Action(kind="fit", result=replace(automatic, instances=instances), box=box, renamed=renamed)
        ]
    return actions + _keep_correction(verdicts.after(actions), result)


def _keep_correction(verdicts: Verdicts, result: Result) -> list[Action]:
    """A point that is placed or removed also withdraws the acceptance of the joint nearest to it."""
    instances, doubted = [], set()
    for name, part in result.split().items():
        instance, before = part.instances[0], verdicts.fits[name].result
        points = set(map(tuple, instance.anchors)) ^ set(map(tuple, before.anchors))
        if points or instance.anchor_bones != before.anchor_bones:
            instances.append(replace(instance, posterior={}))
        middles = np.array([each.segment.mean(axis=0) for each in part.measures])
        for point in points:
            distances = np.nan_to_num(np.linalg.norm(middles - point, axis=1), nan=np.inf)
            doubted.add((name, part.measures[distances.argmin()].joint))
    actions = (
        [Action(kind="correct", result=replace(result, instances=tuple(instances)))] if instances else []
    )
    return actions + withdraw(verdicts, doubted)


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


def _find_twin(instance: Instance, others: tuple[Instance, ...]) -> Instance | None:
    def outline(each: Instance) -> shapely.Geometry:
        return shapely.multipoints(np.vstack([bone.mean[::4] for bone in each.bones])).convex_hull

    hull = outline(instance) if instance.bones else None
    for other in (each for each in others if hull is not None and each.bones):
        own = outline(other)
        if shapely.intersection(hull, own).area > SAME_INSTANCE * min(shapely.area([hull, own])):
            return other
    return None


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
