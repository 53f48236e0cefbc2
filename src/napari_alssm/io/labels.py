"""Gathering the labels of a dataset's images from wherever they are stored."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path, PurePath

import numpy as np

from napari_alssm.errors import InputError
from napari_alssm.geometry.frame import frame_depth, open_at_frame
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.fingerprints import fingerprint, is_replaced
from napari_alssm.io.formats.annotations import CocoFile, is_coco, is_labelme
from napari_alssm.io.formats.vertices import drop_repeats
from napari_alssm.io.names import image_stem, is_hidden, make_absolute, outline_file_beside
from napari_alssm.io.outline_json import SUFFIX, StoredOutline, is_outline_file, load_json, read_outline_file
from napari_alssm.io.outlines import LABEL_NAMES_FILE, OUTLINE_SUFFIXES, read_outlines
from napari_alssm.io.radiograph import Radiograph

_BESIDE_SUFFIXES = (".json", ".pts", ".roi", ".zip")


def is_training_label(outline: Outline) -> bool:
    """False for a failed or rejected outline, and for a fit (it has an `sd`) that nobody accepted."""
    extra = outline.extra if isinstance(outline, StoredOutline) else {}
    is_vouched_for = outline.sd is None or bool(extra.get("accepted"))
    return is_vouched_for and outline.status != "failed" and not extra.get("rejected")


class LabelIndex:
    """The label files of one dataset folder."""

    def __init__(self, folder: Path, images_folder: Path) -> None:
        self.images_folder = images_folder
        self._files: dict[str, list[tuple[Path, str]]] = defaultdict(list)
        self._coco: list[CocoFile] = []
        self._used: set[str] = set()
        for top in (child for child in sorted(folder.iterdir(), reverse=True) if child.is_dir()):
            if top.name.lower() in ("outlines", "masks"):
                self._index(top)
        patterns = ("[!.]*.json", "annotations/[!.]*.json", f"{images_folder.name}/[!.]*coco.json")
        for path in sorted(path for pattern in patterns for path in folder.glob(pattern)):
            if not path.name.endswith(SUFFIX) and is_coco(content := load_json(path)):
                self._coco.append(CocoFile(content, path))

    @classmethod
    def of(cls, folder: Path) -> "LabelIndex":
        """The index of a dataset whose images are in `images/`, or else in the folder itself."""
        folder = make_absolute(folder)
        return cls(folder, next((path for path in folder.iterdir() if path.name.lower() == "images"), folder))

    def has_labels(self, path: Path, beside: bool = True) -> bool:
        """Whether any label file is for an image; `beside` counts its own outline file too."""
        return any(self._find_sources(path, beside)) or any(path.as_posix() in file for file in self._coco)

    def read(
        self, path: Path, read_image: Callable[[], Radiograph], beside: bool = True
    ) -> tuple[Outline, ...]:
        """One image's training outlines. A bone comes from the first of its sources that has it."""
        sources = list(self._find_sources(path, beside))
        coco = [file for file in self._coco if path.as_posix() in file]
        if not sources and not coco:
            return ()
        image = read_image()
        found = [(file, _read_label(file, bone, image, path)) for file, bone in sources]
        found += [(file.path, file.outlines(path.as_posix(), image.pixels.shape)) for file in coco]
        outlines: list[Outline] = []
        for file, candidates in found:
            known = {outline.name for outline in outlines}
            usable = [each for each in candidates if each.name not in known and is_training_label(each)]
            outlines += number_instances([_fit_to_image(each, file, image) for each in usable])
        return tuple(sorted(outlines, key=lambda outline: (outline.instance, outline.name)))

    def unused_files(self) -> list[Path]:
        """The label files that belong to none of the images read so far."""
        return [path for key, files in self._files.items() if key not in self._used for path, _ in files]

    def _index(self, top: Path) -> None:
        for path in sorted(top.rglob("*")):
            relative = path.relative_to(top)
            if path.name == LABEL_NAMES_FILE or any(is_hidden(PurePath(part)) for part in relative.parts):
                continue
            if path.name.lower().endswith(OUTLINE_SUFFIXES) and path.is_file():
                *folders, _ = relative.parts
                # The first folder is a bone's, unless it mirrors a folder of images.
                is_bone = bool(folders) and not (self.images_folder / folders[0]).is_dir()
                key = "/".join([*folders[is_bone:], image_stem(path)]).lower()
                self._files[key].append((path, folders[0] if is_bone else ""))

    def _find_outline_file(self, image: Path) -> Path:
        """The one beside an image, or else the one that was left behind when the image was renamed."""
        path = outline_file_beside(image)
        if not self._contents or (path.exists() and not is_replaced(image, self._inputs.get(path, {}))):
            return path
        return self._contents.get(fingerprint(image).get("image", ""), path)

    @cached_property
    def _inputs(self) -> dict[Path, dict[str, str]]:
        inputs = {}
        for path in self.images_folder.rglob(f"*{SUFFIX}"):
            with suppress(InputError):
                if "record" in (file := read_outline_file(path)).extra and any(
                    map(is_training_label, file.outlines)
                ):
                    inputs[path] = file.inputs
        return inputs

    @cached_property
    def _contents(self) -> dict[str, Path]:
        return {inputs["image"]: path for path, inputs in self._inputs.items() if "image" in inputs}

    def _find_sources(self, image: Path, beside: bool) -> Iterator[tuple[Path, str]]:
        stem = image_stem(image)
        near = [self._find_outline_file(image)] if beside else []
        near += [image.with_name(stem + suffix) for suffix in _BESIDE_SUFFIXES]
        yield from ((path, "") for path in near if os.path.isfile(path) and not _is_other_json(path))  # noqa: PTH113
        if not image.is_relative_to(self.images_folder):
            return
        relative = image.relative_to(self.images_folder)
        for name in dict.fromkeys([image.name, stem]):
            key = relative.with_name(name).as_posix().lower()
            self._used.add(key)
            yield from self._files.get(key, ())


def _is_other_json(path: Path) -> bool:
    """Whether a `<stem>.json` beside an image is something like a converter's notes, and no label of it."""
    if path.suffix != ".json" or path.name.endswith(SUFFIX):
        return False
    content = load_json(path)
    return not (is_labelme(content) or is_outline_file(content))


def _read_label(path: Path, bone: str, image: Radiograph, source: Path) -> list[Outline]:
    if path.name.endswith(SUFFIX):
        file = read_outline_file(path)
        is_void = file.extra.get("review") == "rejected" or is_replaced(source, file.inputs)
        outlines = [] if is_void else list(file.outlines)
    else:
        outlines = read_outlines(path, name=bone or "bone", shape=image.pixels.shape, spacing=image.spacing)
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
    depth = frame_depth(outline.points, shape)
    if depth.max() <= 0 or depth.min() < -2 * max(shape):
        raise InputError(f"{path} has an outline of {outline.name} that lies outside its image.")
    if not outline.closed:
        return outline
    points, closed = open_at_frame(drop_repeats(outline.points, True), shape)
    return outline if closed else replace(outline, points=points, closed=False, sd=None)


def number_instances(outlines: list[Outline]) -> list[Outline]:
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
