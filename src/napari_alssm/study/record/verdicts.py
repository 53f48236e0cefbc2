"""Where an image's fits stand after a sequence of actions."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from napari_alssm.result import Result
from napari_alssm.study.record.schema import Action, Box, JointKey


class Fitted(NamedTuple):
    """A result, and what it was before any correction."""

    result: Result
    automatic: Result


@dataclass(frozen=True, eq=False)
class Verdicts:
    """Each instance's fit, by its name, and what readers have said of its joints.

    An `accepted` joint keeps the fit that was accepted, whatever is fitted later. `origin` is the last
    fit, and `boxes` are those in which instances have been sought since the whole image was.
    """

    fits: dict[str, Fitted] = field(default_factory=dict)
    accepted: dict[JointKey, Fitted] = field(default_factory=dict)
    rejected: dict[JointKey, str] = field(default_factory=dict)
    answered: dict[JointKey, set[str]] = field(default_factory=dict)
    origin: Result | None = None
    boxes: tuple[Box, ...] = ()

    @property
    def latest(self) -> Fitted | None:
        """All instances in one result. One that another model fitted has no posterior to correct."""
        if (origin := self.origin) is None:
            return None

        fits = self.fits.values()

        def gather(parts: Iterable[Result]) -> Result:
            parts = [part.rescale(origin.spacing, origin.spacing_source) for part in parts]
            instances = [
                part.instances[0] if part.model == origin.model else replace(part.instances[0], posterior={})
                for part in parts
            ]
            method = next((part.method for part in parts if len(part.anchors)), origin.method)
            return replace(origin, instances=tuple(instances), method=method)

        return Fitted(gather(fit.result for fit in fits), gather(fit.automatic for fit in fits))

    def after(self, actions: Iterable[Action]) -> Self:
        """The verdicts after some more actions."""
        for action in actions:
            self = self._take(action)
        return self

    def _take(self, action: Action) -> Self:
        def without(verdicts: dict) -> dict:
            return {key: value for key, value in verdicts.items() if key not in action.joints}

        def rename(verdicts: dict) -> dict:
            return {(action.renamed.get(key[0]) or key[0], key[1]): value for key, value in verdicts.items()}

        parts = action.result.split() if action.result else {}
        match action.kind:
            case "fit":
                fits = {name: fit for name, fit in self.fits.items() if name not in action.renamed}
                fits |= {name: Fitted(part, part) for name, part in parts.items()}
                verdicts = rename(self.accepted), rename(self.rejected), rename(self.answered)
                return type(self)(
                    fits, *verdicts, action.result, (*self.boxes, action.box) if action.box else ()
                )
            case "correct":
                fits = {name: _correct(self.fits[name], part) for name, part in parts.items()}
                return replace(self, fits=self.fits | fits)
            case "accept":
                return replace(
                    self, accepted=self.accepted | {key: self.fits[key[0]] for key in action.joints}
                )
            case "withdraw":
                return replace(self, accepted=without(self.accepted), answered=without(self.answered))
            case "reject":
                return replace(self, rejected=self.rejected | dict.fromkeys(action.joints, action.text))
            case "restore":
                return replace(self, rejected=without(self.rejected))
            case "answer":
                codes = {key: {action.text, *self.answered.get(key, ())} for key in action.joints}
                return replace(self, answered=self.answered | codes)
        return self


def _correct(fit: Fitted, corrected: Result) -> Fitted:
    """A correction is stored without the posterior, which stays that of the automatic fit."""
    instance = replace(corrected.instances[0], posterior=fit.automatic.instances[0].posterior)
    return Fitted(replace(corrected, instances=(instance,)), fit.automatic)
