"""Finding an output folder's images again after they were renamed or moved."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case, find_cases
from napari_alssm.io.fingerprints import fingerprint, is_replaced
from napari_alssm.study.cohort.merging import merge_with_earlier
from napari_alssm.study.listing import Listing, read_listing, write_listing


def update_listing(folder: Path, images: str | Path | None) -> None:
    """Look in `images`, or else for missing ones in their own folders. A dataset's new images join it."""
    listing = read_listing(folder)
    store, cases = listing.open_store(), listing.cases
    if images is not None:
        with store.lock_run():
            _point_to(read_listing(folder), find_cases(images, exclude=[folder]))
        return
    roots = {case.root for case in cases if not case.path.exists() and case.root.is_dir()}
    is_dataset = any(store.locate(case).parent == case.path.parent for case in cases)
    if roots or is_dataset:
        with (
            suppress(InputError),
            store.lock_run(),
        ):  # a folder that is busy, or only for reading, stays as it is
            listing, known = read_listing(folder), {case.path for case in cases}
            found = find_cases(folder if is_dataset else roots, exclude=[folder])
            if is_dataset and {case.path for case in found} != known:
                write_listing(merge_with_earlier(replace(listing, cases=found), [folder]))
            elif not is_dataset:
                _point_to(listing, [case for case in found if case.path not in known], only_missing=True)


def _point_to(listing: Listing, found: list[Case], only_missing: bool = False) -> None:
    store, names = listing.open_store(), {case.name: case for case in found}
    contents, cases = {fingerprint(case.path).get("image"): case for case in found}, []
    for case in listing.cases:
        with suppress(InputError):
            known, new = store.read(case).inputs, names.get(case.name)
            if new is None or is_replaced(new.path, known):
                new = contents.get(known.get("image", ""))
            if new is not None and not (only_missing and case.path.exists()):
                case = replace(case, path=new.path, root=new.root)
        cases.append(case)
    if cases != list(listing.cases):
        write_listing(replace(listing, cases=cases))
