"""A dataset made ready to learn from."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.errors import InputError
from napari_alssm.inference.layout import Layout
from napari_alssm.io.dataset import Case
from napari_alssm.progress import Progress, ProgressCallback
from napari_alssm.training.examples import Example, hold_out, list_examples
from napari_alssm.training.lessons import prepare_lesson
from napari_alssm.training.narrowing import narrow_joints
from napari_alssm.training.patches import Lesson
from napari_alssm.training.shapes import Geometry, keep_registrable, learn_geometry


@dataclass(frozen=True, eq=False)
class Material:
    """Examples with their lessons, in one order. `held` marks those kept back for calibration.

    `landmarks` are the (bones, points, 2) outlines in each lesson's view.
    """

    anatomy: Anatomy
    examples: list[Example]
    held: np.ndarray
    geometry: Geometry
    lessons: tuple[Lesson, ...]
    narrowed: tuple[Lesson, ...]
    landmarks: tuple[np.ndarray, ...]
    layout: Layout

    def choose_lessons(self, chosen: np.ndarray) -> list[Lesson]:
        """The lessons of the chosen examples: two thirds as they are, and one third narrowed."""
        return [
            each
            for index in np.flatnonzero(chosen)
            for each in (*[self.lessons[index]] * 2, self.narrowed[index])
        ]


def prepare_material(
    cases: Sequence[Case], anatomy: Anatomy, seed: int, source: str, progress: ProgressCallback
) -> Material:
    """Register the outlines and render the views; `source` names the dataset in messages."""
    examples = []
    for case in cases:
        progress(Progress("Reading the dataset", 0.0))
        examples += list_examples(case, anatomy)
    examples = keep_registrable(examples, anatomy)
    held = hold_out(examples, anatomy, seed, source)

    progress(Progress("Putting outlines in correspondence", 0.01))
    geometry = learn_geometry(examples, anatomy, source)
    for name, bone in zip(anatomy.bone_names, geometry.bones, strict=True):
        if np.sum(~held[bone.cases]) < 2:
            raise InputError(f"{source} has too few outlines of {name} that are all open or all closed.")

    on_image = defaultdict(list)
    for example in examples:
        on_image[example.case.path].append(example)
    prepared = []
    for index, example in enumerate(examples):
        progress(Progress("Preparing images", 0.02))
        prepared.append(prepare_lesson(geometry, index, on_image[example.case.path], anatomy.bone_names))
    lessons, landmarks, profiles, drawn = zip(*prepared, strict=True)
    seen = np.array(drawn)[~held, ..., None]
    usual = np.sum(np.array(profiles)[~held] * seen, axis=0) / np.maximum(seen.sum(axis=0), 1)
    rng = np.random.default_rng(seed)
    narrowed = tuple(narrow_joints(lesson, rng) for lesson in lessons)
    return Material(
        anatomy,
        examples,
        held,
        geometry,
        lessons,
        narrowed,
        landmarks,
        replace(geometry.layout, profiles=usual),
    )
