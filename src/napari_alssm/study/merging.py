"""Adding a run's images to an output folder that already has results."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import count
from pathlib import Path

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.io.outline_json import SUFFIX
from napari_alssm.study.fingerprints import describe_case
from napari_alssm.study.listing import Listing, is_output_folder, read_listing
from napari_alssm.study.stored import read_stored


def merge_with_earlier(run: Listing, searched: Sequence[Path]) -> tuple[list[Case], list[Case]]:
    """The run's cases, and the earlier ones that stay in the folder's tables.

    An image keeps the outline file that it had, and never takes another image's. An earlier image leaves the
    tables if it has gone from the `searched` folders, or if the run has a copy of it under the same name.
    """
    if not is_output_folder(run.folder):
        return list(run.cases), []
    earlier = read_listing(run.folder)
    outputs = {case.path: case.output for case in earlier.cases}
    paths = {case.path for case in run.cases}
    staying = {
        _key(case.output): case
        for case in earlier.cases
        if case.path not in paths and _stays(case, run.folder, searched)
    }
    for case in run.cases:
        other = staying.get(_key(case.output))
        if other is not None and case.path not in outputs and _is_copy(case, run.folder / other.output):
            outputs[case.path] = staying.pop(_key(case.output)).output
    if staying and earlier.anatomy.joints != run.anatomy.joints:
        raise InputError(
            f"{run.folder} holds other images' results for another anatomy: choose a new folder."
        )

    taken = {*staying, *(_key(outputs[path]) for path in paths if path in outputs)}
    names = {case.name for case in staying.values()}
    cases = []
    for case in run.cases:
        output = outputs.get(case.path) or _find_free(case.output, taken)
        taken.add(_key(output))
        name = case.path.as_posix() if case.name in names else case.name
        cases.append(
            case if (output, name) == (case.output, case.name) else replace(case, output=output, name=name)
        )
    return cases, list(staying.values())


def _key(output: Path) -> str:
    return str(output).lower()


def _stays(case: Case, folder: Path, searched: Sequence[Path]) -> bool:
    """Outlines stay even if their image is out of reach, as on a disc that was taken out."""
    if not case.path.exists() and any(case.path.is_relative_to(each) for each in searched):
        return False
    stored = read_stored(folder / case.output)
    return bool(stored.content) and (case.path.exists() or stored.content.get("status") != "failed")


def _is_copy(case: Case, path: Path) -> bool:
    known = read_stored(path).inputs
    return "image" not in known or describe_case(case, known, path)["image"] == known["image"]


def _find_free(output: Path, taken: set[str]) -> Path:
    stem = output.name.removesuffix(SUFFIX)
    candidates = (
        output if number == 1 else output.with_name(f"{stem}-{number}{SUFFIX}") for number in count(1)
    )
    return next(candidate for candidate in candidates if _key(candidate) not in taken)
