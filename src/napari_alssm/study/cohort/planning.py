"""Deciding which images of a run are still to be measured, and storing what comes of them."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from napari_alssm import __version__
from napari_alssm.errors import InputError
from napari_alssm.io.atomic import atomic_path
from napari_alssm.io.dataset import Case
from napari_alssm.io.fingerprints import fingerprint
from napari_alssm.io.names import has_outline_file
from napari_alssm.progress import ProgressCallback, count_through
from napari_alssm.study.cohort.job import Job, Outcome, Task
from napari_alssm.study.record.file import read_record
from napari_alssm.study.record.joints import is_settled
from napari_alssm.study.record.record import ImageRecord
from napari_alssm.study.record.store import Store, describe_image

READER = "alssm measure"


def plan_tasks(
    job: Job,
    store: Store,
    listed: Sequence[Case],
    cases: Sequence[Case],
    again: bool,
    progress: ProgressCallback,
) -> list[Task]:
    """Bring the records of a run's `cases` up to date, and list those that need the model."""
    roots = {case.root for case in cases if case.root.is_dir()}
    beside = {root: Store(root, is_output=False) for root in roots}
    strays = {key: path for root in roots for key, path in beside[root].find_strays(cases).items()}
    tasks, idle, unused = {}, [], []

    def plan(case: Case) -> None:
        with suppress(InputError):  # a file that cannot be read is left as it is, and its row says why
            record = store.read(case)
            idle.extend([case] * (not record.has_work))
            tasks[case] = _plan(job, store, case, record, again)

    for case in count_through(cases, "Checking earlier results", progress):
        plan(case)
    for case in store.follow_images(listed, list(idle)):
        plan(case)
    for case in list(tasks):
        with suppress(InputError):
            other = _read_work_beside(store, beside[case.root], case, strays)
            if other is not None and _adopt(store, case, other):
                plan(case)
            elif other is not None:
                unused.append(case.name)
    if unused:
        names = ", ".join(unused[:5]) + f" and {len(unused) - 5} more" * (len(unused) > 5)
        store.notices.append(f"The outline files beside {names} hold other work, which was not used.")
    return list(filter(None, tasks.values()))


def store_outcome(store: Store, task: Task, outcome: Outcome) -> None:
    """Write an outcome, unless a person has worked on that image in the meantime."""
    case, earlier = task

    def put(record: ImageRecord) -> ImageRecord:
        if earlier is None and not is_settled(record):
            known = {key: value for key, value in record.inputs.items() if key != "settings"}
            return record.update(
                **{"inputs": known} | outcome.fields, lists_fit=record.lists_fit or store.is_output
            )
        if earlier is not None and "automatic" in outcome.fields:
            store.notices.append(outcome.fields["automatic"].message)
        elif earlier is not None and len(earlier.actions) == len(record.actions):
            return record.update(**outcome.fields).add(outcome.actions, READER)
        return record

    if not store.change(case, put).actions and outcome.thumbnail and store.is_output:
        with atomic_path(store.locate_thumbnail(case)) as temporary:
            temporary.write_bytes(outcome.thumbnail)


def _plan(job: Job, store: Store, case: Case, record: ImageRecord, again: bool) -> Task | None:
    now = fingerprint(case.path, record.inputs) | job.describe(case)
    is_stale = any(record.inputs.get(key) != now.get(key) for key in ("image", "case", "settings"))
    is_renamed = record.file.image != case.name
    if not is_settled(record):
        if is_stale or (is_renamed and not record.verdicts.fits):  # a failure's message names the image
            return Task(case)
        fields = {"inputs": record.inputs | now} if now["stamp"] != record.inputs.get("stamp") else {}
    else:
        made_by = {(fit.automatic.model, fit.automatic.version) for fit in record.verdicts.fits.values()}
        if again and made_by - {(job.model.identifier, __version__)}:
            return Task(case, record)
        if not record.inputs:  # another program's file
            return None
        fields = describe_image(case, store.read_image(case)) if is_stale else {}
        if fields and (fields["film"], now["image"]) == (record.film, record.inputs.get("image")):
            fields = {}
    if fields or is_renamed or "record" not in record.file.extra:
        store.change(case, lambda old: old.update(**fields))
    return None


def _read_work_beside(store: Store, beside: Store, case: Case, strays: dict[str, Path]) -> ImageRecord | None:
    """What a person saved beside an image, perhaps under its earlier name, unless it is the store's own."""
    if not strays and not has_outline_file(case.path):
        return None
    record = beside.read(case) if beside.locate(case) != store.locate(case) else None
    if (
        record is not None
        and not record.has_work
        and (stray := strays.get(fingerprint(case.path).get("image", "")))
    ):
        record = None if stray.is_relative_to(store.folder) else read_record(stray)
    return record if record and (record.actions or record.drawn) else None


def _adopt(store: Store, case: Case, other: ImageRecord) -> bool:
    """Take over a review made beside the image, unless this folder has its own. Labels are no review."""
    own = store.read(case)
    ours, theirs = ([(each.kind, each.step, each.time) for each in one.actions] for one in (own, other))
    if not theirs or ours != theirs[: len(ours)] or (own.drawn and not ours):
        return bool(theirs) and theirs == ours[: len(theirs)]
    if ours != theirs:
        fields = describe_image(case, store.read_image(case)) | {"image": case.name, "lists_fit": True}
        store.change(case, lambda old: other.update(**fields, automatic=other.automatic or old.automatic))
    return True
