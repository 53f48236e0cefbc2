"""Reviewing the output folder of `alssm measure` as a study."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from napari_alssm.geometry.outline import Outline
from napari_alssm.io.dataset import Case
from napari_alssm.io.discovery import SkipCallback, ignore_skip
from napari_alssm.io.labels import is_training_label
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.progress import ProgressCallback, ignore_progress
from napari_alssm.study.image_record import Record
from napari_alssm.study.listing import is_output_folder, read_listing
from napari_alssm.study.review.study import Study
from napari_alssm.study.summary import summarise_folder


class OutputStudy(Study):
    """A study whose work is saved in the results' own files. The images' folder is only read."""

    has_stale_tables = False

    def update_tables(self) -> None:
        """Write the folder's tables and report again, until they hold every change."""
        while self.has_stale_tables:
            self.has_stale_tables = False
            summarise_folder(self.folder)

    def read_image(self, case: Case) -> Radiograph:
        image = case.read(correct_magnification=self._listing.correct_magnification)
        calibration = self.read(case).file.calibration
        return image.with_spacing(calibration) if calibration else image

    def locate(self, case: Case) -> Path:
        return self.folder / case.output

    def _find_cases(self, on_skip: SkipCallback) -> list[Case]:
        self._listing = read_listing(self.folder)
        return list(self._listing.cases)

    def _change(self, case: Case, change: Callable[[Record], Record]) -> None:
        super()._change(case, change)
        self.has_stale_tables = True

    def _has_other_labels(self, case: Case) -> bool:
        return False

    def _read_other_labels(self, case: Case, image: Radiograph | None) -> tuple[Outline, ...]:
        return ()

    def _to_example(self, case: Case) -> Case:
        return replace(case, outlines=tuple(filter(is_training_label, self.read(case).labels)))


def open_study(
    folder: str | Path, *, on_skip: SkipCallback = ignore_skip, progress: ProgressCallback = ignore_progress
) -> Study:
    """A folder of radiographs, a dataset, or the output folder of `alssm measure`, ready for review."""
    return (OutputStudy if is_output_folder(folder) else Study)(folder, on_skip=on_skip, progress=progress)
