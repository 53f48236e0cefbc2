"""Gathering the labels of a dataset's images from wherever they are stored."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path, PurePath

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.frame import frame_depth, open_at_frame
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.annotations import CocoFile, is_coco
from napari_alssm.io.names import image_stem, is_hidden, outline_file_beside
from napari_alssm.io.outline_json import SUFFIX, StoredOutline, load_json
from napari_alssm.io.outlines import LABEL_NAMES_FILE, OUTLINE_SUFFIXES, read_outlines
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.io.vertices import drop_repeats


def is_training_label(outline: Outline) -> bool:
    """False for an outline that failed, or whose entry has `"rejected": true`."""
    rejected = isinstance(outline, StoredOutline) and outline.extra.get("rejected")
    return outline.status != "failed" and not rejected


class LabelIndex:
    """The label files of one dataset folder."""

    def __init__(self, folder: Path, images_folder: Path) -> None:
        self._images_folder = images_folder
        self._files: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        self._coco: list[CocoFile] = []
        for top in (child for child in sorted(folder.iterdir(), reverse=True) if child.is_dir()):
            if top.name.lower() in ("outlines", "masks"):
                self._index(top)
        for path in sorted([*folder.glob("[!.]*.json"), *folder.glob("annotations/[!.]*.json")]):
            if not path.name.endswith(SUFFIX) and is_coco(content := load_json(path)):
                self._coco.append(CocoFile(content, path))

    def read(self, path: Path, read_image: Callable[[], Radiograph]) -> tuple[Outline, ...]:
        """One image's training outlines. A bone comes from the first of its sources that has it."""
        sources = list(self._find_sources(path))
        coco = [file for file in self._coco if path.as_posix() in file]
        if not sources and not coco:
            return ()
        image = read_image()
        found = [(file, _read_label(file, bone, image)) for file, bone in sources]
        found += [(file.path, file.outlines(path.as_posix(), image.pixels.shape)) for file in coco]
        outlines: list[Outline] = []
        for file, candidates in found:
            known = {outline.name for outline in outlines}
            usable = [each for each in candidates if each.name not in known and is_training_label(each)]
            outlines += _number_instances([_fit_to_image(each, file, image) for each in usable])
        return tuple(sorted(outlines, key=lambda outline: (outline.instance, outline.name)))

    def _index(self, top: Path) -> None:
        for path in sorted(top.rglob("*")):
            relative = path.relative_to(top)
            if path.name == LABEL_NAMES_FILE or any(is_hidden(PurePath(part)) for part in relative.parts):
                continue
            if path.name.lower().endswith(OUTLINE_SUFFIXES) and path.is_file():
                *folders, _ = relative.parts
                # The first folder is a bone's, unless it mirrors a folder of images.
                is_bone = bool(folders) and not (self._images_folder / folders[0]).is_dir()
                key = "/".join([*folders[is_bone:], image_stem(path)]).lower()
                self._files[key].append((path, folders[0] if is_bone else ""))

    def _find_sources(self, image: Path) -> Iterator[tuple[Path, str]]:
        stem = image_stem(image)
        beside = [outline_file_beside(image), *(image.with_name(stem + end) for end in (".json", ".zip"))]
        yield from ((path, "") for path in beside if path.is_file() and not self._is_coco(path))
        relative = image.relative_to(self._images_folder)
        for name in dict.fromkeys([image.name, stem]):
            yield from self._files.get(relative.with_name(name).as_posix().lower(), ())

    def _is_coco(self, path: Path) -> bool:
        return any(file.path == path for file in self._coco)


def _read_label(path: Path, bone: str, image: Radiograph) -> list[Outline]:
    shape = image.pixels.shape
    outlines = read_outlines(path, name=bone or "bone", shape=shape, spacing=image.spacing)
    if not bone:
        return outlines
    if len({outline.name for outline in outlines}) <= 1:
        return [replace(outline, name=bone) for outline in outlines]
    own = [outline for outline in outlines if outline.name.lower() == bone.lower()]
    if not own:
        raise InputError(f"{path} holds several bones, but its folder is for {bone} alone.")
    return [replace(outline, name=bone) for outline in own]


def _fit_to_image(outline: Outline, path: Path, image: Radiograph) -> Outline:
    """Check an outline against its image, and open it where the frame cuts it."""
    shape = image.pixels.shape
    if len(np.unique(outline.points, axis=0)) < 3:
        raise InputError(f"{path} has fewer than 3 distinct points for {outline.name}.")
    if np.median(frame_depth(outline.points, shape)) < -0.5 * min(shape) or not _overlaps(outline, shape):
        raise InputError(f"{path} has an outline of {outline.name} that lies outside its image.")
    if not outline.closed:
        return outline
    points, closed = open_at_frame(drop_repeats(outline.points, True), shape)
    return outline if closed else replace(outline, points=points, closed=False, sd=None)


def _overlaps(outline: Outline, shape: tuple[int, ...]) -> bool:
    return bool(frame_depth(outline.points, shape).max() > 0)


def _number_instances(outlines: list[Outline]) -> list[Outline]:
    """Number from left to right the outlines that share a name and have no instance."""
    counts = Counter(outline.name for outline in outlines if not outline.instance)
    seen: Counter[str] = Counter()
    numbered = []
    for outline in sorted(outlines, key=lambda outline: outline.points[:, 1].min()):
        if not outline.instance and counts[outline.name] > 1:
            seen[outline.name] += 1
            outline = replace(outline, instance=str(seen[outline.name]))
        numbered.append(outline)
    return numbered
