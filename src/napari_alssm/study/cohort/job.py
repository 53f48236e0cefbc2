"""Measuring one image of a study: the work that is sent to a process or a cluster."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from napari_alssm import __version__
from napari_alssm.errors import InputError
from napari_alssm.io.dataset import Case
from napari_alssm.io.outline_json import OutlineFile, parse_outline_file
from napari_alssm.model.model import Model
from napari_alssm.result import Result
from napari_alssm.study.cohort.settings import MeasureSettings
from napari_alssm.study.fingerprints import describe_case, digest, digest_points
from napari_alssm.study.report.thumbnails import draw_thumbnail
from napari_alssm.study.stored import describe_result, point_to_image, read_stored, write_stored

CRASHED = "{} was not measured: the process that worked on it died, perhaps for lack of memory."


class Outcome(NamedTuple):
    """What is to be stored for one image."""

    file: OutlineFile
    thumbnail: bytes = b""


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """Workers share the cores, and on some processors a width's last digits could depend on the threads."""
    import torch

    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True, eq=False)
class Job:
    """A model and its settings, with the absolute path of the folder for the results."""

    model: Model
    settings: MeasureSettings
    folder: Path

    def __reduce__(self) -> tuple[type["Job"], tuple[Model, MeasureSettings, Path]]:
        return Job, (replace(self.model), self.settings, self.folder)  # without the model's caches

    def needs(self, case: Case) -> bool:
        """Whether an image is still to be measured. The file of one that only moved is told where it is."""
        path = self.folder / case.output
        stored = read_stored(path)
        if stored.is_protected:
            return False
        known = stored.inputs
        if known.get("settings") != self._digest_settings(case):
            return True
        now = describe_case(case, known, path)
        if any(now[key] != known.get(key) for key in ("image", "case")):
            return True
        paths = point_to_image(path, case.path)
        if now["stamp"] != known.get("stamp") or paths != stored.content.get("image_paths"):
            file = parse_outline_file(stored.content, path)
            moved = {"inputs": {**known, **now}, "image_paths": paths}
            write_stored(path, replace(file, image=case.name, extra={**file.extra, **moved}))
        return False

    def measure(self, case: Case) -> Outcome:
        """Read and measure an image. Whatever goes wrong with it is its own failure, and not the run's."""
        inputs = describe_case(case, {}, self.folder / case.output)
        try:
            image = case.read(correct_magnification=self.settings.correct_magnification)
            with one_torch_thread():
                result = self.settings.apply(self.model, image, case.outlines)
            file = describe_result(result)
            thumbnail = draw_thumbnail(image, result.outlines, result.anatomy)
        except InputError as error:
            return self.fail(case, str(error).replace(str(case.path), case.name))
        except Exception as error:  # its words are left out, because they can quote a header
            return self.fail(case, f"{case.name} could not be measured ({type(error).__name__}).")
        inputs["settings"] = self._digest_settings(case)
        return Outcome(replace(file, extra={**file.extra, "inputs": inputs}), thumbnail)

    def fail(self, case: Case, message: str) -> Outcome:
        """A failure with no fingerprint, so that the next run tries the image again."""
        about = {"method": self.settings.label, "model": self.model.identifier, "message": message}
        return Outcome(describe_result(Result(case.name, self.model.anatomy, (), **about)))  # type: ignore[arg-type]

    def store(self, case: Case, outcome: Outcome) -> None:
        """Write an outcome, unless a person has saved that file in the meantime."""
        path = self.folder / case.output
        if not read_stored(path).is_protected:
            extra = {**outcome.file.extra, "image_paths": point_to_image(path, case.path)}
            write_stored(path, replace(outcome.file, extra=extra), outcome.thumbnail)

    def _digest_settings(self, case: Case) -> str:
        labels = case.outlines if self.settings.needs_labels else ()
        truth = digest_points((each.name, each.points.tolist()) for each in labels)
        return digest([self.model.identifier, __version__, vars(self.settings), truth])
