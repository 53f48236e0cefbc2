"""The one record of an image: its automatic result, and all that people did to it."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, Self

from pydantic import Field, InstanceOf

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, Spacing
from napari_alssm.io.outline_json import OutlineFile
from napari_alssm.result import Result
from napari_alssm.study.record.schema import Action, Drawn, Film, Stored, StoredResult
from napari_alssm.study.record.verdicts import Fitted, Verdicts

OUTSIDE = {"image", "inputs", "calibration", "drawn", "file"}
"""The fields that an outline file holds at its top level, and not under `record`."""


class ImageRecord(Stored):
    """Nothing is taken out of it: a later action sets an earlier one aside.

    Attributes
    ----------
    inputs
        The hashes of the image's file (`image`) and `pixels`, and of the `case` and `settings` of its fit.
    drawn
        People's own outlines, and `anatomy` the one that they were drawn for.
    replaced
        Outlines that were once in the file and belong to no action.
    lists_fit
        Whether the file's outlines include fits that nobody has accepted, as those of `alssm measure` do.
    file
        The outline file as it was read, for any fields of the user's own.
    """

    image: str = ""
    inputs: dict[str, str] = Field(default_factory=dict)
    calibration: Spacing | None = None
    drawn: tuple[InstanceOf[Outline], ...] = ()
    file: InstanceOf[OutlineFile] = OutlineFile()
    film: Film | None = None
    lists_fit: bool = False
    actions: tuple[Action, ...] = ()
    anatomy: Anatomy | None = None
    replaced: tuple[Drawn, ...] = ()
    automatic: StoredResult | None = None

    def update(self, **changes: Any) -> Self:
        """A copy with other values."""
        return type(self)(**{name: getattr(self, name) for name in type(self).model_fields} | changes)

    @property
    def standing(self) -> list[Action]:
        """The actions that have not been undone."""
        undone = {action.step for action in self.actions if action.kind == "undo"}
        return [action for action in self.actions if action.step not in undone]

    @cached_property
    def verdicts(self) -> Verdicts:
        """What the actions have made of the automatic result."""
        first = [Action(kind="fit", result=self.automatic)] if self.automatic else []
        return Verdicts().after([*first, *self.standing])

    @cached_property
    def latest(self) -> Fitted | None:
        """The present fit of every instance, at the present spacing."""
        latest = self.verdicts.latest
        return latest and Fitted(*map(self.adapt, latest))

    @property
    def has_work(self) -> bool:
        """Whether a person has put anything into it."""
        return bool(self.actions or self.drawn or self.calibration or self.replaced)

    def adapt(self, result: Result) -> Result:
        """A stored result under the image's present name and spacing."""
        result = replace(result, image=self.image)
        if self.calibration:
            return result.rescale(self.calibration, "user")
        return result.rescale(self.film.spacing, self.film.spacing_source) if self.film else result

    def take_calibration(self, result: Result) -> Self:
        """A result that was fitted at a spacing of the user's own calibrates an image that has none."""
        is_calibrated = self.calibration or (self.film and self.film.spacing_source == "user")
        return (
            self
            if is_calibrated or result.spacing_source != "user"
            else self.update(calibration=result.spacing)
        )

    def add(self, actions: Sequence[Action], reader: str) -> Self:
        """The record with one more step. A run of drawing is one action."""
        if not actions:
            return self
        earlier = self.actions
        step = max((action.step for action in earlier), default=0) + 1
        time = datetime.now(UTC).isoformat(timespec="seconds")
        new = [action.model_copy(update={"step": step, "reader": reader, "time": time}) for action in actions]
        if earlier and {(each.kind, each.reader, len(each.outlines)) for each in (earlier[-1], *new)} == {
            ("draw", reader, 0)
        }:
            earlier = earlier[:-1]
        return self.update(actions=(*earlier, *new))

    @property
    def last_step(self) -> list[Action]:
        """What `undo` would take back. A drawing or a calibration is changed by making it anew."""
        steps: dict[int, list[Action]] = {}
        for action in self.standing:
            steps.setdefault(action.step, []).append(action)
        return next(
            (each for each in reversed(steps.values()) if each[0].kind not in ("draw", "calibrate")), []
        )

    def undo(self, reader: str) -> Self:
        """The record with its last step taken back. The step itself stays in `actions`."""
        if not (step := self.last_step):
            raise InputError(f"There is nothing to undo in {self.image or 'the image'}.")
        undo = self.add([Action(kind="undo")], reader).actions[-1].model_copy(update={"step": step[0].step})
        restored = [Outline(**vars(outline)) for action in step for outline in action.outlines]
        return self.update(actions=(*self.actions, undo), drawn=(*self.drawn, *restored))
