"""Each joint of a record as it now stands: the one source of every table, label and state."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.quality.flags import Flag
from napari_alssm.result import Instance, Measure, Result
from napari_alssm.study.record.drawing import group_drawn, join_drawn
from napari_alssm.study.record.record import ImageRecord
from napari_alssm.study.record.schema import JointKey


@dataclass(frozen=True, eq=False)
class JointState:
    """One joint. `result` is the instance that gives its values, with `drawn` bones among the fitted ones.

    `drawn_beside` are all the drawn bones of that instance.
    """

    record: ImageRecord
    key: JointKey
    bones: set[str]
    drawn: set[str]
    drawn_beside: set[str]
    result: Result
    automatic: Result | None

    @property
    def instance(self) -> Instance:
        return self.result.instances[0]

    @property
    def is_accepted(self) -> bool:
        """Whether a person accepted its fit, or drew all its bones."""
        return self.key in self.record.verdicts.accepted or self.drawn == self.bones

    @property
    def is_rejected(self) -> bool:
        return self.key in self.record.verdicts.rejected

    @property
    def missing(self) -> set[str]:
        """Its bones that have no outline."""
        return self.bones - {bone.name for bone in self.instance.bones}

    @property
    def is_open(self) -> bool:
        """Whether it still waits for a person."""
        out_of_frame = bool(self.missing) and self.missing <= set(self.instance.out_of_frame)
        return not (self.is_accepted or self.is_rejected or out_of_frame)

    @property
    def review(self) -> str:
        """What a person did: `rejected`, `drawn`, `corrected`, `accepted` or nothing."""
        done = {"rejected": self.is_rejected, "drawn": self.drawn, "corrected": len(self.instance.anchors)}
        return next((word for word, applies in done.items() if applies), "accepted" * self.is_accepted)

    @cached_property
    def measures(self) -> list[Measure]:
        """Its measures, with the flags that people have not answered."""
        own = [each for each in self.result.measures if each.joint == self.key[1]]
        own = [each if each.instance == self.key[0] else replace(each, instance=self.key[0]) for each in own]
        if self.is_rejected:
            flag = Flag("rejected", "failed", "value", {"reason": self.record.verdicts.rejected[self.key]})
            blank = {"value": np.nan, "sd": np.nan, "samples": np.empty(0), "flags": (flag,)}
            return [replace(each, **blank) for each in own]  # type: ignore[arg-type]
        changes = list(self._flag_changes())
        flags = (tuple(self._leave_open([*changes, *each.flags])) for each in own)
        return [
            each if now == each.flags else replace(each, flags=now)
            for each, now in zip(own, flags, strict=True)
        ]

    def _leave_open(self, flags: list[Flag]) -> Iterator[Flag]:
        answered = self.record.verdicts.answered.get(self.key, ())
        for flag in flags:
            is_settled = self.is_accepted and flag.scope == "outline" and flag.code != "drawn_twice"
            is_settled |= flag.code == "not_found" and flag.details.get("bone") in self.drawn_beside
            if flag.code == "no_interval" and self.drawn:
                yield replace(flag, severity="note")
            elif flag.severity == "failed" or not (is_settled or flag.code in answered):
                yield flag

    def _flag_changes(self) -> Iterator[Flag]:
        if (film := self.record.film) is None:
            return
        spacing = self.record.calibration or film.spacing
        if not np.allclose(pixel_aspect(spacing), pixel_aspect(self.result.spacing)):
            yield Flag("spacing_changed", scope="film")
        sides = {fit.result.instances[0].side for fit in self.record.verdicts.fits.values()} - {None}
        if film.side and len(sides) == 1 and film.side not in sides:
            yield Flag("side_changed", scope="film")


def list_joints(record: ImageRecord) -> list[JointState]:
    """Every joint. An accepted fit comes before a drawing of its bones, and a drawing before other fits."""
    verdicts, drawn, joints = record.verdicts, group_drawn(record), []
    accepted = {key[0]: fit for key, fit in verdicts.accepted.items()}
    for name in dict.fromkeys([*verdicts.fits, *accepted, *drawn]):
        latest, outlines = verdicts.fits.get(name) or accepted.get(name), drawn.get(name, [])
        shown = record.adapt(latest.result) if latest else None
        together = join_drawn(record, name, outlines, shown) if outlines else shown
        assert together is not None
        earlier = [fit.result for key, fit in verdicts.accepted.items() if key[0] == name]
        for joint, bones in {
            key: each for part in (together, *earlier) for key, each in _list_bones(part)
        }.items():
            fit = verdicts.accepted.get((name, joint))
            if fit is None and joint not in dict(_list_bones(together)):
                continue
            result, own = shown, [each for each in outlines if each.name in bones]
            if fit is not None:
                result = record.adapt(fit.result)
                own = [each for each in own if each.name not in {bone.name for bone in result.outlines}]
            if own or result is None:
                result = join_drawn(record, name, own, result) if fit else together
            automatic = (fit or latest) and record.adapt((fit or latest).automatic)  # type: ignore[union-attr]
            key = name or result.instances[0].name, joint
            joints.append(
                JointState(
                    record,
                    key,
                    bones,
                    {each.name for each in own},
                    {each.name for each in outlines},
                    result,
                    automatic,
                )
            )
    return joints


def _list_bones(result: Result) -> list[tuple[str, set[str]]]:
    joints = [(joint.name, set(joint.bones)) for joint in result.anatomy.joints if joint.measures]
    return joints or [("", set(result.anatomy.bone_names))]


def assemble_result(record: ImageRecord, joints: list[JointState]) -> Result | None:
    """The joints as one result: the outlines that they are measured on, and the measures that tables give."""
    instances: dict[str, Instance] = {}
    for joint in joints:
        known = instances.get(joint.key[0], replace(joint.instance, name=joint.key[0], measures=()))
        bones = {bone.name: bone for bone in known.bones}
        bones |= {bone.name: bone for bone in joint.instance.bones if bone.name in joint.bones}
        measures = (*(known.measures or ()), *joint.measures)
        instances[joint.key[0]] = replace(known, bones=tuple(bones.values()), measures=measures)
    origin = joints[0].result if joints else record.latest and record.latest.result
    return replace(origin, instances=tuple(instances.values())) if origin else None


def is_settled(record: ImageRecord) -> bool:
    """Whether its values are a person's, so that no new fit may take their place unasked."""
    if not record.verdicts.fits:
        joints = list_joints(record)
        return bool(joints) and not any(joint.is_open for joint in joints)
    return bool(record.drawn) or any(action.kind != "calibrate" for action in record.standing)
