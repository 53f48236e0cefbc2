"""Measuring a cohort, in a way that can be stopped at any moment and carried on."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from napari_alssm.errors import InputError
from napari_alssm.io.atomic import check_writable
from napari_alssm.io.dataset import Case, find_cases, read_dataset
from napari_alssm.io.discovery import SkipCallback, ignore_skip
from napari_alssm.io.names import make_absolute
from napari_alssm.model.file import load_model
from napari_alssm.model.model import Model
from napari_alssm.progress import Progress, ProgressCallback, ignore_progress
from napari_alssm.study.cohort.cluster import measure_on_cluster
from napari_alssm.study.cohort.job import Job
from napari_alssm.study.cohort.settings import MeasureSettings
from napari_alssm.study.cohort.workers import FEW_IMAGES, choose_workers, measure_here, measure_in_processes
from napari_alssm.study.listing import Listing, write_listing
from napari_alssm.study.merging import merge_with_earlier
from napari_alssm.study.summary import Summary, summarise


def measure_cohort(
    model: Model | str | Path,
    paths: str | Path | Iterable[str | Path],
    folder: str | Path,
    settings: MeasureSettings | None = None,
    *,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
    on_skip: SkipCallback = ignore_skip,
) -> Summary:
    """Measure every radiograph in `paths`; write outline files, tables and a report into `folder`.

    Images that `folder` already holds, from the same content, model and settings, are not measured again.
    A file that a person saved or reviewed is never overwritten, and earlier runs' images stay in the tables.

    Parameters
    ----------
    workers
        Processes on this machine; by default as many as help. A script must then call this function under
        `if __name__ == "__main__":`.
    scheduler
        The address of a Dask scheduler, instead of `workers`.
    """
    if workers is not None and scheduler is not None:
        raise InputError("Give a number of workers or a scheduler, not both.")
    if workers is not None and workers < 1:
        raise InputError(f"The number of workers must be at least 1, not {workers}.")
    settings = settings or MeasureSettings()
    folder = make_absolute(folder)
    job = Job(model if isinstance(model, Model) else load_model(model), settings, folder)
    given = [Path(paths)] if isinstance(paths, str | Path) else [Path(path) for path in paths]
    progress(Progress("Finding images", 0.0))
    if settings.needs_labels:
        cases = _read_labelled(given, on_skip)
    else:
        cases = find_cases(given, on_skip=on_skip, exclude=[folder])
    check_writable(folder)
    listing = Listing(folder, job.model.anatomy, cases, settings.correct_magnification)
    cases, earlier = merge_with_earlier(listing, [make_absolute(path) for path in given])
    listing = replace(listing, cases=[*earlier, *cases])
    write_listing(listing)

    pending = []
    for number, case in enumerate(cases):
        progress(Progress("Checking earlier results", number / len(cases)))
        if job.needs(case):
            pending.append(case)
    measure_cases(job, pending, workers, scheduler, progress)
    return replace(summarise(listing, progress, earlier=len(earlier)), measured=len(pending))


def measure_cases(
    job: Job,
    cases: Sequence[Case],
    workers: int | None = None,
    scheduler: str | None = None,
    progress: ProgressCallback = ignore_progress,
) -> None:
    """Measure cases, and store each as soon as it is done. Only this process writes."""
    if not cases:
        return
    count = min(workers or choose_workers(job, cases), len(cases))
    if scheduler is not None:
        outcomes = measure_on_cluster(job, cases, scheduler)
    elif count == 1 and len(cases) < FEW_IMAGES:
        outcomes = measure_here(job, cases)
    else:  # even one worker keeps a file that crashes a decoder from ending a long run
        outcomes = measure_in_processes(job, cases, count)
    stage = f"Measuring {len(cases):,} image{'s' * (len(cases) > 1)}"
    progress(Progress(stage, 0.0))
    with closing(outcomes):
        for number, (case, outcome) in enumerate(outcomes, start=1):
            job.store(case, outcome)
            progress(Progress(stage, number / len(cases)))


def _read_labelled(given: Sequence[Path], on_skip: SkipCallback) -> list[Case]:
    if len(given) != 1 or not given[0].is_dir():
        raise InputError("The true potential needs labels: give one dataset folder.")
    folder = given[0].absolute()
    return read_dataset(folder.parent if folder.name.lower() == "images" else folder, on_skip=on_skip)
