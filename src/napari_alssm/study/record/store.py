"""Where records are kept, beside their images or in an output folder, and how they follow the images."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from filelock import FileLock, Timeout

from napari_alssm.errors import InputError
from napari_alssm.io.atomic import check_writable
from napari_alssm.io.dataset import Case
from napari_alssm.io.fingerprints import digest_pixels, fingerprint, is_replaced
from napari_alssm.io.names import has_outline_file, outline_file_beside
from napari_alssm.io.outline_json import SUFFIX
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.study.record.file import read_record, write_record
from napari_alssm.study.record.record import ImageRecord
from napari_alssm.study.record.schema import Film

WORKING_FOLDER = ".alssm"
LISTING = Path(WORKING_FOLDER, "cohort.jsonl")


def describe_image(case: Case, image: Radiograph) -> dict:
    """The fields of a record that say which image it is of."""
    inputs = fingerprint(case.path) | {"pixels": digest_pixels(image.pixels)}
    return {"inputs": inputs, "film": Film.model_validate(image)}


class Store:
    """The records of one folder. `notices` gathers what its user should be told."""

    def __init__(self, folder: Path, is_output: bool, correct_magnification: bool = False) -> None:
        self.folder, self.is_output, self.correct_magnification = folder, is_output, correct_magnification
        self.notices: list[str] = []
        self._blank: set[Case] = set()
        self._last: tuple[tuple, ImageRecord] | None = None

    def locate(self, case: Case) -> Path:
        """The outline file that holds an image's record."""
        return self.folder / case.output if self.is_output else outline_file_beside(case.path)

    def locate_thumbnail(self, case: Case) -> Path:
        """Where the picture of its joints is kept."""
        return _locate_thumbnail(self.locate(case))

    def read(self, case: Case) -> ImageRecord:
        """An image's record; a blank one if there is none, or if the image has been replaced."""
        record = self._open(self.locate(case))
        if record is None or is_replaced(case.path, record.inputs):
            self._blank.add(case)
            return ImageRecord(image=case.name, lists_fit=self.is_output)
        if not self.is_output and (case.spacing_mm or case.side):  # `alssm measure` does this for its folder
            known = record.film or record.verdicts.origin or record.file
            film = vars(Film.model_validate(known))
            film |= {"spacing": (case.spacing_mm,) * 2, "spacing_source": "user"} if case.spacing_mm else {}
            film |= {"side": case.side, "side_source": "cases.csv"} if case.side else {}
            record = record.update(film=film) if record.film or record.verdicts.origin else record
        return record if record.image == case.name else record.update(image=case.name)

    def read_image(self, case: Case) -> Radiograph:
        """The radiograph, with its side and any calibration."""
        image = case.read(correct_magnification=self.correct_magnification)
        calibration = self.read(case).calibration
        return image.with_spacing(calibration) if calibration else image

    def read_complete(self, case: Case) -> ImageRecord:
        """The record, with the image's spacing and side if it has outlines that came without them."""
        record = self.read(case)
        if record.film is not None or not record.drawn:
            return record
        with suppress(InputError):
            return record.update(film=Film.model_validate(self.read_image(case)))
        return record.update(film=Film.model_validate(record.file))

    def change(self, case: Case, change: Callable[[ImageRecord], ImageRecord]) -> ImageRecord:
        """Read, change and write a record, with no other thread or process in between."""
        with self.lock("records"):
            path, before = self.locate(case), self.read(case)
            if (record := change(before)) is not before:
                self._clear(case)
                record = record.update(file=write_record(path, record))
                self._last = self._stamp(path), record
            return record

    def find_strays(self, cases: Iterable[Case]) -> dict[str, Path]:
        """The files of none of these cases, by their image's hash. Of two, the one with more work wins."""
        own, found = set[Path](), []
        for case in cases:
            with suppress(InputError):
                own |= {self.locate(case)} if self.is_output or has_outline_file(case.path) else set()
        for parent, folders, names in os.walk(self.folder):
            folders[:] = [name for name in folders if not Path(parent, name, LISTING).exists()]
            for path in (Path(parent, name) for name in names if name.endswith(SUFFIX)):
                with suppress(InputError):
                    record = None if path in own else self._open(path)
                    if record and record.inputs.get("image") and record.lists_fit >= self.is_output:
                        found.append(((record.has_work, path.stat().st_mtime), record.inputs["image"], path))
        return {content: path for _, content, path in sorted(found)}

    def follow_images(self, cases: Sequence[Case], idle: Sequence[Case]) -> list[Case]:
        """Give images that were renamed, moved or put back their records; return those that got one.

        `idle` are the cases in whose records nobody has worked, and `cases` all that have a place here.
        """
        for case in self._blank.intersection(idle):
            self._clear(case)
        strays, claimed = self.find_strays(cases), []
        for case in idle if strays else ():
            path, own = self.locate(case), self.read(case)
            stray = strays.get(fingerprint(case.path, own.inputs).get("image", ""))
            if stray is not None and (not path.exists() or read_record(stray).has_work):
                with self.lock("records"):
                    if path.exists():
                        self._set_aside(path)
                    self._move(stray, path)
                strays = {content: each for content, each in strays.items() if each != stray}
                claimed.append(case)
        return claimed

    @contextmanager
    def lock(self, name: str, refusal: str = "") -> Iterator[None]:
        """Keep other threads and processes out. With a `refusal`, raise that instead of waiting for them."""
        check_writable(self.folder / WORKING_FOLDER)
        try:
            with FileLock(self.folder / WORKING_FOLDER / f"{name}.lock", 0 if refusal else -1):
                yield
        except Timeout:
            raise InputError(refusal) from None

    def _clear(self, case: Case) -> None:
        """Make room for a case's record, if the one in its place is of an image that was replaced."""
        record = self._open(path := self.locate(case))
        if record is not None and is_replaced(case.path, record.inputs):
            aside = self._set_aside(path).relative_to(self.folder).as_posix()
            self.notices += [
                f"{case.name} was replaced. The work on the earlier image is in {aside}."
            ] * record.has_work

    def _set_aside(self, path: Path) -> Path:
        stem = path.name.removesuffix(SUFFIX)[:48]
        names = (
            path.parent / WORKING_FOLDER / "set-aside" / f"{stem}-{number}{SUFFIX}" for number in count(1)
        )
        return self._move(path, next(name for name in names if not name.exists()))

    def _move(self, path: Path, target: Path) -> Path:
        check_writable(target.parent)
        _locate_thumbnail(path).unlink(missing_ok=True)
        return path.replace(target)

    def _open(self, path: Path) -> ImageRecord | None:
        """The last record is remembered, with its fits' samples. A power cut can leave an empty file."""
        last, stamp = self._last, self._stamp(path)
        if not stamp:
            return None
        if last is None or last[0] != stamp:
            last = self._last = stamp, read_record(path)
        return last[1]

    @staticmethod
    def _stamp(path: Path) -> tuple:
        with suppress(OSError):
            state = path.stat()
            return (path, state.st_ino, state.st_size, state.st_mtime_ns) if state.st_size else ()
        return ()


def _locate_thumbnail(path: Path) -> Path:
    return path.parent / WORKING_FOLDER / f"{path.stem}.webp"
