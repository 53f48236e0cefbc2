"""An output folder as a whole: its tables and its report."""

import pickle
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from napari_alssm.io.dataset import Case
from napari_alssm.longitudinal import changes
from napari_alssm.progress import Progress, ProgressCallback, ignore_progress
from napari_alssm.result import COLUMNS
from napari_alssm.study.image_rows import ImageRows, read_image_rows
from napari_alssm.study.listing import Listing, read_listing
from napari_alssm.study.report.page import Distributions, write_report
from napari_alssm.study.tables import gather_joints, list_joint_columns, open_table


@dataclass(frozen=True)
class Summary:
    """Counts of images. `measured` are those of this run; `reviewed` are those that a person has seen."""

    folder: Path
    ok: int
    review: int
    failed: int
    reviewed: int
    measured: int = 0
    failures: tuple[str, ...] = ()
    """The messages of this run's first few failures."""


def summarise_folder(folder: str | Path, progress: ProgressCallback = ignore_progress) -> Summary:
    """Write an output folder's tables and report again, as after a review. It needs no model."""
    return summarise(read_listing(folder), progress)


def summarise(listing: Listing, progress: ProgressCallback = ignore_progress, *, earlier: int = 0) -> Summary:
    """Write `measurements.csv`, `joints.csv`, `changes.csv` if there are visits, and `report.html`.

    The first `earlier` cases are not of this run, so their failures are not its own.
    """
    folder, cases = listing.folder, listing.cases
    counts: Counter[str] = Counter()
    failures: list[str] = []
    distributions, ranks = Distributions(), []
    with tempfile.TemporaryFile() as file:
        spool = _Spool(file, cases)
        with (
            open_table(folder / "measurements.csv", (*COLUMNS, "review"), cases) as write_measure,
            open_table(folder / "joints.csv", list_joint_columns(listing.anatomy), cases) as write_joint,
        ):
            for number, case in enumerate(cases):
                progress(Progress("Writing tables", number / len(cases)))
                record = read_image_rows(listing, case)
                for row in record.rows:
                    write_measure(row, case)
                    distributions.add(row)
                for row in gather_joints(record.rows):
                    write_joint(row, case)
                spool.append(record)
                ranks.append(record.rank)
                counts.update([record.verdict, *["reviewed"] * bool(record.review)])
                if record.status == "failed" and number >= earlier and len(failures) < 5:
                    failures.append(record.message)
        _write_changes(listing, spool, distributions)
        progress(Progress("Writing the report", 0.0))
        ordered = spool.read(sorted(range(len(cases)), key=ranks.__getitem__))
        write_report(listing, counts, distributions, ordered)
    return Summary(
        folder, counts["ok"], counts["review"], counts["failed"], counts["reviewed"], failures=tuple(failures)
    )


class _Spool:
    """Records kept on disk, to be read again in any order."""

    def __init__(self, file: IO[bytes], cases: Sequence[Case]) -> None:
        self._file, self._cases = file, cases
        self._starts: list[int] = []

    def append(self, record: ImageRows) -> None:
        self._starts.append(self._file.tell())
        pickle.dump(record, self._file)

    def read(self, numbers: Sequence[int]) -> Iterator[tuple[Case, ImageRows]]:
        for number in numbers:
            self._file.seek(self._starts[number])
            yield self._cases[number], pickle.load(self._file)


def _write_changes(listing: Listing, spool: _Spool, distributions: Distributions) -> None:
    path, groups = listing.folder / "changes.csv", changes.group_visits(listing.cases)
    if not groups:
        if path.is_file() and path.read_bytes().startswith(",".join(changes.COLUMNS).encode()):
            path.unlink()  # an earlier run's
        return
    with open_table(path, changes.COLUMNS, listing.cases) as write:
        for group in groups:
            for row, case in changes.list_changes(list(spool.read(group))):
                write(row, case)
                distributions.add(row, change_at=case.columns["visit"])
