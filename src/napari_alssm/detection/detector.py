"""The detector: a network that finds knees and finger joints anywhere on a film, at low resolution."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
from safetensors.numpy import load_file
from scipy import ndimage
from scipy.special import expit, log_softmax

from napari_alssm.evidence.passes import Network
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, to_complex
from napari_alssm.io.radiograph import Radiograph


class JointKind(NamedTuple):
    """A joint that the detector knows, and its width in pixels, midway among the sizes that it knows."""

    upper: str
    lower: str
    width: float


KINDS = (
    JointKind("femur", "tibia", 56.0),
    JointKind("distal_phalanx", "middle_phalanx", 11.5),
    JointKind("middle_phalanx", "proximal_phalanx", 14.5),
    JointKind("proximal_phalanx", "metacarpal", 18.0),
)
KNEE, DIP, PIP, MCP = range(4)
DIGITS = ("thumb", "index", "middle", "ring", "little")
HEAT, DIGIT, AXIS, SIZE, OUTPUTS = slice(0, 4), slice(4, 9), slice(9, 11), 11, 12
"""The outputs: a logit for each kind and each digit, the joint's direction, and log(width / usual width)."""

WEIGHTS = Path(__file__).with_name("detector.safetensors")
LARGEST_SIDE, LEVELS, SMALLEST_SIDE = 544, 6, 96
"""The film is searched at this mean side, and at halvings of it, which are padded to the smallest."""
LEAST_CHANCE = 0.25


@dataclass(frozen=True, eq=False)
class Keypoint:
    """A joint. `frame` is as `frame_joint` gives it, in isotropic pixels; `digits` are log-probabilities."""

    kind: int
    frame: Similarity
    chance: float
    digits: np.ndarray
    inverted: bool

    @property
    def width(self) -> float:
        return abs(self.frame.factor)


_detected: WeakKeyDictionary[Radiograph, list[Keypoint]] = WeakKeyDictionary()


@cache
def load_detector() -> Network:
    from napari_alssm.evidence.unet import restore_unet  # torch takes a second to import

    return restore_unet(load_file(WEIGHTS))


def detect_keypoints(image: Radiograph) -> list[Keypoint]:
    """The joints that the shipped detector sees. They are kept, since choosing a model needs them as well."""
    if image not in _detected:
        _detected[image] = run_detector(image, load_detector())
    return _detected[image]


def run_detector(image: Radiograph, detector: Network) -> list[Keypoint]:
    """The joints on a film, the surest first, in the one polarity that shows them best."""
    extent = np.array(image.pixels.shape) * pixel_aspect(image.spacing)
    centre = complex(to_complex((np.array(image.pixels.shape) - 1) / 2 * pixel_aspect(image.spacing)))
    keypoints: tuple[list[Keypoint], list[Keypoint]] = [], []
    for scale in np.sqrt(extent.prod()) / LARGEST_SIDE * 2.0 ** np.arange(LEVELS):
        if scale < 0.5 or np.max(extent / scale) > 4 * LARGEST_SIDE:
            continue
        view = View(image, pad_shape(np.maximum(extent / scale, SMALLEST_SIDE)), Similarity(scale, centre))
        pixels, seen = view.render()
        for inverted, outputs in enumerate(detector.predict(np.array([pixels, -pixels]))):
            keypoints[inverted].extend(_read_peaks(outputs, seen, view, bool(inverted)))
    return max(map(_drop_repeats, keypoints), key=lambda each: sum(keypoint.chance**2 for keypoint in each))


def _read_peaks(outputs: np.ndarray, seen: np.ndarray, view: View, inverted: bool) -> list[Keypoint]:
    keypoints = []
    for kind, chances in enumerate(expit(outputs[HEAT]) * seen):
        labels, count = ndimage.label(chances > LEAST_CHANCE)
        for where in ndimage.value_indices(labels, ignore_value=0).values() if count else ():
            weights = chances[where] ** 2
            mean = outputs[:, *where] @ weights / weights.sum()
            centre = view.to_image(np.array(where) @ weights / weights.sum()) * pixel_aspect(
                view.image.spacing
            )
            axis = KINDS[kind].width * view.scale * np.exp(mean[SIZE] + 1j * np.angle(complex(*mean[AXIS])))
            chance = chances[where].max() * np.exp(-((mean[SIZE] / 0.8) ** 4))
            frame = Similarity(axis, complex(to_complex(centre)))
            keypoints.append(Keypoint(kind, frame, float(chance), log_softmax(mean[DIGIT]), inverted))
    return keypoints


def _drop_repeats(keypoints: list[Keypoint]) -> list[Keypoint]:
    """One keypoint of each kind for each position. A joint seen alone may be taken for two kinds."""
    kept: list[Keypoint] = []
    for keypoint in sorted(keypoints, key=lambda each: -each.chance):
        rivals = [each for each in kept if each.kind == keypoint.kind or each.chance > keypoint.chance + 0.3]
        near = (abs(each.frame.shift - keypoint.frame.shift) < 0.6 * each.width for each in rivals)
        if keypoint.chance > LEAST_CHANCE and not any(near):
            kept.append(keypoint)
    return kept
