"""Adding a run's images to an output folder that already has results."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain, count
from pathlib import Path, PurePosixPath

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.io.fingerprints import fingerprint
from napari_alssm.io.names import name_outline_file
from napari_alssm.io.outline_json import SUFFIX
from napari_alssm.study.listing import Listing, is_output_folder, read_listing
from napari_alssm.study.record.store import Store


def merge_with_earlier(run: Listing, searched: Sequence[Path]) -> Listing:
    """The listing with the earlier cases that stay in the folder's tables, before the run's own.

    An image keeps the outline file that it had, and never takes another image's. An earlier image leaves the
    tables if it has gone from the `searched` folders, if it has moved, or if the run has a copy of its name.
    """
    if not is_output_folder(run.folder):
        return run
    earlier, store = read_listing(run.folder), run.open_store()
    known, paths = {case.path: case for case in earlier.cases}, {case.path for case in run.cases}
    others = [case for case in earlier.cases if case.path not in paths]
    new = [case for case in run.cases if case.path not in known] if others else []
    names = {case.name: case for case in new}
    offline = [case for case in others if not case.path.exists()]
    arrived = {fingerprint(case.path).get("image") for case in new} if offline else set()

    def stays(case: Case) -> bool:
        """Outlines stay even if their image is out of reach, as on a disc that was taken out."""
        content, has_outlines = _peek(store, case)
        if case.name in names and content in ("", fingerprint(names[case.name].path).get("image")):
            return False
        if case.path.exists():
            return store.locate(case).exists()
        return has_outlines and content not in arrived and not any(map(case.path.is_relative_to, searched))

    cases = list(filter(stays, others))
    if cases and [joint.bones for joint in earlier.anatomy.joints] != [
        joint.bones for joint in run.anatomy.joints
    ]:
        raise InputError(
            f"{run.folder} holds other images' results for another anatomy: choose a new folder."
        )
    outputs = {str(case.output).lower() for case in (*cases, *(known[path] for path in paths & known.keys()))}
    taken = {case.name.lower() for case in cases}
    for case in run.cases:
        if old := known.get(case.path):
            longer = max(case, old, key=lambda each: each.name.count("/"))
            case = replace(case, output=old.output, name=longer.name, root=longer.root)
        else:
            stem = str(case.output).removesuffix(SUFFIX)
            numbered = (str(name_outline_file(Path(f"{stem}-{number}"))) for number in count(2))
            case = replace(case, output=Path(_claim(chain([str(case.output)], numbered), outputs)))
        folders = chain(["", case.root.name], (f"{case.root.name} ({number})" for number in count(2)))
        name = _claim((PurePosixPath(folder, case.name).as_posix() for folder in folders), taken)
        cases.append(replace(case, name=name))
    return replace(run, cases=cases, roots=earlier.roots, key=earlier.key, version=earlier.version)


def _peek(store: Store, case: Case) -> tuple[str, bool]:
    """The hash of the image that a case's record is of, and whether it has outlines. A damaged one may."""
    with suppress(InputError):
        record = store.read(case)
        return record.inputs.get("image", ""), bool(record.verdicts.fits or record.has_work)
    return "", True


def _claim(names: Iterable[str], taken: set[str]) -> str:
    """The first name that is free, even on a disk that ignores letter case."""
    name = next(name for name in names if name.lower() not in taken)
    taken.add(name.lower())
    return name
