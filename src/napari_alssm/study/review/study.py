"""A study: a folder of radiographs that a person outlines, fits, corrects and accepts, one by one."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
import pandas as pd

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, Spacing
from napari_alssm.io.dataset import Case, find_cases
from napari_alssm.io.discovery import SkipCallback, ignore_skip
from napari_alssm.io.labels import LabelIndex, is_training_label
from napari_alssm.io.names import outline_file_beside
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.progress import Progress, ProgressCallback, ignore_progress
from napari_alssm.result import COLUMNS, Result
from napari_alssm.study.image_record import Assessment, Record, State, read_record, set_aside, write_record
from napari_alssm.study.saved_result import carry_rejections

if TYPE_CHECKING:
    from napari_alssm.detection.locate import Box
    from napari_alssm.model.model import Model

Bones = Sequence[str | None]
EXTRA_COLUMNS = ("automatic_value", "automatic_sd", "corrections", "accepted")


class HasDrawnOutlines(InputError):
    """Accepting a fit would take the place of a person's own outlines, and they have not been asked."""


@dataclass(frozen=True)
class Standing:
    """An image's state, a remark on it, and its fit's `Assessment.uncertainty` (NaN without a fit)."""

    state: State
    remark: str = ""
    uncertainty: float = np.nan


class Study:
    """The radiographs in a folder, or in its `images`, with the work on each saved beside it at once.

    The folder is also a dataset: what is drawn or accepted is a training label, and no other fit is.

    Attributes
    ----------
    cases : list of Case
    standings : dict
        Each case's `Standing`, by its name.
    """

    def __init__(
        self,
        folder: str | Path,
        *,
        on_skip: SkipCallback = ignore_skip,
        progress: ProgressCallback = ignore_progress,
    ) -> None:
        self.folder = Path(folder).absolute()
        self._lock = threading.RLock()
        self.cases = self._find_cases(on_skip)
        self.standings: dict[str, Standing] = {}
        for case in _count(self.cases, "Reading the study", progress):
            try:
                self._note(case, self.read(case))
            except InputError as error:
                self.flag(case, error)

    def locate(self, case: Case) -> Path:
        """The outline file that holds the work on an image."""
        return outline_file_beside(case.path)

    def read_image(self, case: Case) -> Radiograph:
        """The radiograph, with its side and any calibration."""
        return case.read()

    def read(self, case: Case) -> Record:
        """The work on an image, with its measures at the present calibration."""
        record = read_record(self.locate(case))
        own = record.file.calibration or (case.spacing_mm and (case.spacing_mm, case.spacing_mm))
        return record.at_spacing(own, "user") if own else record

    def read_drawn(self, case: Case, image: Radiograph | None = None) -> list[Outline]:
        """A person's outlines of an image: those drawn here, and the dataset's labels of other bones."""
        record = self.read(case)
        known = {outline.name for outline in record.labels if is_training_label(outline)}
        known |= {outline.name for outline in record.drawn}
        others = self._read_other_labels(case, image)
        return [*record.drawn, *(outline for outline in others if outline.name not in known)]

    def save_drawn(self, case: Case, outlines: Iterable[Outline]) -> None:
        """Replace an image's drawn outlines. One whose message is `image_record.UNFINISHED` is no label."""
        self._change(case, lambda record: replace(record, drawn=tuple(outlines)))

    def save_fit(
        self,
        case: Case,
        result: Result,
        automatic: Result | None = None,
        box: Box | None = None,
        *,
        bones: Bones = (),
    ) -> None:
        """Keep a result, and the `automatic` one that it corrects, without accepting it."""
        self._change(
            case, lambda record: replace(record, latest=_assess(case, result, automatic, box, bones))
        )

    def accept(
        self,
        case: Case,
        result: Result,
        automatic: Result | None = None,
        box: Box | None = None,
        *,
        bones: Bones = (),
        drawn: Literal["keep", "replace"] | None = None,
    ) -> None:
        """Make a result the image's measurements and a training example.

        Parameters
        ----------
        automatic
            The result before it was corrected, whose values are kept beside the corrected ones.
        box, bones
            As they were given to `fit` and `correct`, so that the workbench can take the correction up again.
        drawn
            What becomes of a person's own outlines of the same bones: `keep` them as the labels, or `replace`
            them. Replaced ones stay in the file, and a dataset's masks are never touched.

        Raises
        ------
        HasDrawnOutlines
            If there are such outlines and `drawn` is None.
        """
        if not result.instances:
            raise InputError(f"The fit of {case.name} failed, so there is nothing to accept.")
        assessment, fitted = (
            _assess(case, result, automatic, box, bones),
            {each.name for each in result.outlines},
        )
        with self._lock:
            own = self.read_drawn(case)
            clashing = [outline for outline in own if outline.name in fitted]
            if clashing and drawn is None:
                names = ", ".join(dict.fromkeys(outline.name for outline in clashing))
                raise HasDrawnOutlines(f"{case.name} already has drawn outlines ({names}).")
            record = replace(self.read(case), latest=None, accepted=assessment)
            if drawn == "replace":
                old = [set_aside(outline) for outline in record.drawn if outline.name in fitted]
                kept = tuple(outline for outline in record.drawn if outline.name not in fitted)
                record = replace(record, drawn=kept, replaced=(*record.replaced, *old))
            elif clashing:  # a dataset's label has to be in the file to come before the fit
                record = replace(record, drawn=tuple(own))
            self._change(case, lambda _: record)

    def withdraw(self, case: Case) -> None:
        """Take back an acceptance: the result is a mere fit again."""
        self._change(case, lambda old: replace(old, latest=old.latest or old.accepted, accepted=None))

    def reject(self, case: Case, instance: str, joint: str, reason: str) -> None:
        """Leave one joint without values, and its fitted bones out of training."""
        if not reason.strip():
            raise InputError(f"Give a reason for rejecting {joint} of {case.name}.")
        self._change(
            case, lambda old: replace(old, rejected={**old.rejected, (instance, joint): reason.strip()})
        )

    def restore(self, case: Case, instance: str, joint: str) -> None:
        """Take back a rejection."""

        def restore(old: Record) -> Record:
            return replace(
                old, rejected={key: why for key, why in old.rejected.items() if key != (instance, joint)}
            )

        self._change(case, restore)

    def calibrate(self, case: Case, spacing: Spacing) -> None:
        """Give an image (row, column) millimetres a pixel. Its saved measures follow."""
        self._change(case, lambda old: replace(old, file=replace(old.file, calibration=spacing)))

    def fit_remaining(self, model: Model, progress: ProgressCallback = ignore_progress) -> None:
        """Fit every image that has no fit by this model, and none that a person corrected or accepted."""

        def is_due(record: Record) -> bool:
            fit = record.latest
            done = fit is not None and (len(fit.anchors) > 0 or fit.result.model == model.identifier)
            return record.accepted is None and not done

        for case in _count(self.cases, "Fitting the study", progress):
            try:
                if is_due(record := self.read(case)):
                    box = record.latest.box if record.latest else None
                    result = model.fit(self.read_image(case), box=box)
                    with self._lock:  # a person may have worked on it meanwhile
                        if is_due(self.read(case)):
                            self.save_fit(case, result, box=box)
            except InputError as error:
                self.flag(case, error)

    def rank_uncertain(self) -> list[Case]:
        """The fitted images that are not accepted, the least certain first: the best to outline next."""

        def rank(case: Case) -> tuple[bool, float]:
            return self.standings[case.name].state != "review", -self.standings[case.name].uncertainty

        waiting = (case for case in self.cases if self.standings[case.name].state != "accepted")
        return sorted((case for case in waiting if not np.isnan(rank(case)[1])), key=rank)

    def list_examples(self, progress: ProgressCallback = ignore_progress) -> list[Case]:
        """The cases with drawn or accepted outlines, for `train`."""
        labelled = [case for case in self.cases if self.standings[case.name].state in ("accepted", "review")]
        examples = [self._to_example(case) for case in _count(labelled, "Reading labels", progress)]
        examples = [case for case in examples if case.outlines]
        if not examples:
            raise InputError(f"{self.folder} has no drawn or accepted outlines to train on.")
        return examples

    def tabulate(self, progress: ProgressCallback = ignore_progress) -> pd.DataFrame:
        """Every image's accepted measurements or, failing that, its latest; with `EXTRA_COLUMNS`."""
        tables = []
        for case in _count(self.cases, "Gathering measurements", progress):
            record = self.read(case)
            if fit := record.accepted or record.latest:
                tables.append(fit.tabulate(record.rejected, fit is record.accepted).assign(image=case.name))
        tables = [table for table in tables if len(table)]
        return (
            pd.concat(tables, ignore_index=True)
            if tables
            else pd.DataFrame(columns=[*COLUMNS, *EXTRA_COLUMNS])
        )

    def flag(self, case: Case, error: InputError) -> None:
        """Mark an image for review because it, or its outline file, cannot be used."""
        self.standings[case.name] = Standing("review", str(error))

    def list_models(self) -> list[Path]:
        """The model files in the folder, the newest first."""
        return sorted(self.folder.glob("[!.]*.alssm"), key=lambda path: -path.stat().st_mtime)

    def _find_cases(self, on_skip: SkipCallback) -> list[Case]:
        self._labels = LabelIndex.of(self.folder)
        return find_cases(self._labels.images_folder, on_skip=on_skip)

    def _has_other_labels(self, case: Case) -> bool:
        return self._labels.has_labels(case.path, beside=False)

    def _read_other_labels(self, case: Case, image: Radiograph | None) -> tuple[Outline, ...]:
        return self._labels.read(case.path, case.read if image is None else lambda: image, beside=False)

    def _to_example(self, case: Case) -> Case:
        """The case as a dataset has it, less any fit that another program left beside the image."""
        record = self.read(case)
        unaccepted = {each.name for each in record.file.outlines} - {each.name for each in record.labels}
        outlines = self._labels.read(case.path, case.read)
        return replace(case, outlines=tuple(each for each in outlines if each.name not in unaccepted))

    def _change(self, case: Case, change: Callable[[Record], Record]) -> None:
        with self._lock:
            record = change(self.read(case))
            if fit := record.latest or record.accepted:
                record = replace(record, rejected=carry_rejections(record.rejected, fit.result))
            write_record(self.locate(case), replace(record, file=replace(record.file, image=case.name)))
            self._note(case, record)

    def _note(self, case: Case, record: Record) -> None:
        state, remark = record.judge(self._has_other_labels(case))
        self.standings[case.name] = Standing(
            state, remark, record.latest.uncertainty if record.latest else np.nan
        )


def _assess(
    case: Case, result: Result, automatic: Result | None, box: Box | None, bones: Bones
) -> Assessment:
    if Path(result.image).name not in ("", case.path.name):
        raise InputError(f"A result for {result.image} cannot be saved for {case.name}.")
    if automatic is None and any(len(instance.anchors) for instance in result.instances):
        raise InputError(f"The corrected result of {case.name} needs the automatic one beside it.")
    return Assessment(result, automatic or result, box, tuple(bones))


def _count(cases: list[Case], stage: str, progress: ProgressCallback) -> Iterable[Case]:
    for number, case in enumerate(cases):
        progress(Progress(stage, number / len(cases)))
        yield case
