"""Images with their joints, for the detector: real hands, real knees set in simulated legs, and phantoms."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy import ndimage
from sources import HANDS, KNEES, list_split, read_labels, read_outlines
from torch.nn import functional

import napari_alssm as alssm
from napari_alssm.detection.detector import DIGITS, DIP, KINDS, KNEE, MCP, PIP, run_detector
from napari_alssm.detection.hands import link_joints
from napari_alssm.evidence.passes import Network
from napari_alssm.evidence.resemblance import is_bone_dark, read_profiles
from napari_alssm.evidence.view import View
from napari_alssm.geometry.contact import frame_joint
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.outline import normals, orient, resample
from napari_alssm.geometry.similarity import Similarity, to_complex

WIDTHS = {
    DIP: (13.5, 10.4, 10.9, 10.4, 8.8),
    PIP: (0, 13.2, 13.8, 13, 11),
    MCP: (15.5, 16.2, 15.8, 14.5, 13.8),
}
"""Each digit's joint widths, in a hand whose middle finger measures `LENGTH` from its base to its DIP."""
LENGTH = 135.0
ZOOM = 1.7
"""Scenes are kept this much larger than the detector's usual scale."""

Joint = tuple[int, int, Similarity]
"""Its kind, its digit (−1 if unknown) and its frame."""


@dataclass(frozen=True, eq=False)
class Scene:
    """`levels` are the pixels and their halvings. `has_all_fingers` is False if some may be unlabelled."""

    levels: list[torch.Tensor]
    joints: list[Joint]
    has_all_fingers: bool = True


def make_scene(image: alssm.Radiograph, joints: list[Joint], sign: int = 1) -> Scene:
    scale = np.median([abs(frame.factor) / KINDS[kind].width for kind, _, frame in joints] or [0.9]) / ZOOM
    shape = np.ceil(np.array(image.pixels.shape) / scale / 16).astype(int) * 16
    view = View(image, tuple(shape), Similarity(scale, complex(to_complex((shape - 1) / 2 * scale))))
    levels = [torch.from_numpy(sign * view.render()[0])[None, None]]
    for _ in range(4):
        levels.append(functional.avg_pool2d(levels[-1], 2))
    moved = [
        (kind, digit, Similarity(frame.factor / scale, frame.shift / scale)) for kind, digit, frame in joints
    ]
    return Scene([level.half() for level in levels], moved)


def frame_outlines(outlines, shape) -> list[Joint]:
    bones = {each.name: resample(each.points, each.closed, 200) for each in outlines}
    known = [(number, kind) for number, kind in enumerate(KINDS) if {kind.upper, kind.lower} <= bones.keys()]
    joints = [(number, -1, frame_joint(bones[kind.upper], bones[kind.lower])) for number, kind in known]
    return [
        each for each in joints if inside_frame(np.array([each[2].shift.real, each[2].shift.imag]), shape)
    ]


def list_hands(data: Path) -> list[Scene]:
    """The full-resolution hands, from the points along each digit: tip, joints, base."""
    scenes = []
    for name, hand in read_labels("hand-joints", "hand").items():
        chains = {digit: to_complex(np.array(points)) for digit, points in hand.items()}
        size = np.abs(np.diff(chains["middle"][1:])).sum() / LENGTH
        joints = []
        for digit, chain in enumerate(map(chains.get, DIGITS)):
            for at, kind in enumerate((DIP, PIP, MCP) if digit else (DIP, MCP), 1):
                axis = np.exp(1j * np.angle(chain[at - 1] - chain[at + 1])) * size * WIDTHS[kind][digit]
                joints.append((kind, digit, Similarity(axis, chain[at])))
        scenes.append(make_scene(alssm.read_radiograph(data / HANDS / name), joints))
    return scenes


def label_small_images(data: Path, detector: Network) -> tuple[list[Scene], list[Scene]]:
    """The small images in which a first detector finds one whole hand, and the rest, which hold no knee.

    Of the rest, those in which it finds no hand at all also serve as negative examples.
    """
    hands, others = [], []
    for name in (each for each in list_split("hand", "train") if each.startswith("small")):
        image = alssm.read_radiograph(data / HANDS / name)
        keypoints = run_detector(image, detector)
        linked = link_joints(keypoints)
        chains = [
            chain for chain in linked if chain.label and chain.label.is_sure and len(chain.keypoints) == 3
        ]
        index = next((chain for chain in chains if chain.label.finger == "index"), None)
        beside = [
            keypoint
            for keypoint in keypoints[::-1]
            if index and 1.2 < abs((keypoint.frame.shift - index.knuckle) / index.axis) < 4.5
        ]
        thumb = {
            keypoint.kind: keypoint
            for keypoint in beside
            if keypoint.digits.argmax() == 0
            and keypoint.kind in (DIP, MCP)
            and keypoint.width < 1.5 * abs(index.axis)
        }
        if len(chains) == 4 and len(thumb) == 2 and not keypoints[0].inverted:
            joints = [
                (keypoint.kind, DIGITS.index(chain.label.finger), keypoint.frame)
                for chain in chains
                for keypoint in chain.keypoints
            ]
            hands.append(
                make_scene(image, joints + [(kind, 0, keypoint.frame) for kind, keypoint in thumb.items()])
            )
        else:
            others.append(
                replace(make_scene(image, []), has_all_fingers=not any(chain.label for chain in linked))
            )
    return hands, others


def simulate_legs(count: int, rng: np.random.Generator) -> list[Scene]:
    scenes = []
    for seed in range(count):
        gaps = {name: rng.uniform(0, 7) for name in ("medial", "lateral")}
        tissue, is_log = rng.uniform(0.5, 3), rng.random() < 0.6
        leg = alssm.simulate_knee(
            seed,
            gaps=gaps,
            frame=(290, 220),
            spacing=0.8,
            blur=0.6,
            soft_tissue=tissue,
            log_mapped=is_log,
            angle=0,
        )
        near = [
            replace(
                each,
                points=each.points[np.abs(each.points[:, 0] - len(leg.image.pixels) / 2) < 65],
                closed=False,
            )
            for each in leg.outlines
        ]
        scenes.append(make_scene(leg.image, frame_outlines(near, leg.image.pixels.shape)))
    return scenes


def simulate_fingers(count: int, rng: np.random.Generator) -> list[Scene]:
    fingers = [
        alssm.simulate_finger(seed, gaps=rng.uniform(0, 2.2), spacing=0.4, blur=0.6, log_mapped=seed % 2 == 0)
        for seed in range(count)
    ]
    return [
        make_scene(each.image, frame_outlines(each.outlines, each.image.pixels.shape)) for each in fingers
    ]


def list_knees(data: Path, legs: list[Scene]) -> list[Scene]:
    """Each labelled crop, as it is and set into a simulated leg: no whole film may be learned from."""
    scenes = []
    for number, (name, outlines) in enumerate(read_outlines("knee-outlines", "knee").items()):
        image = alssm.read_radiograph(data / KNEES / name)
        femur = resample(orient(outlines[0].points), False, 200)[None]
        profiles = read_profiles(image.pixels / image.pixels.std(), femur, normals(femur, False))
        sign = -1 if is_bone_dark(profiles, np.ones(femur.shape[:2], bool)) else 1
        knee = make_scene(image, frame_outlines(outlines, image.pixels.shape), sign)
        scenes += [knee, _set_into(knee, legs[number % len(legs)])]
    return scenes


def _set_into(knee: Scene, leg: Scene) -> Scene:
    inner, outer = (each.levels[0][0, 0].float().numpy() for each in (knee, leg))
    frame = knee.joints[0][2]
    shift = leg.joints[0][2].shift - frame.shift
    weight = np.clip(ndimage.distance_transform_edt(np.pad(np.ones(inner.shape), 1))[1:-1, 1:-1] / 7, 0, 1)
    inner, weight = (
        ndimage.affine_transform(each, [1, 1], [-shift.real, -shift.imag], outer.shape, order=1)
        for each in (inner, weight)
    )
    inner = inner * outer[weight > 0].std() * 0.8
    rim = (weight > 0) & (weight < 1)
    step, share = (ndimage.gaussian_filter(each * rim, 20, truncate=6) for each in (outer - inner, 1.0))
    pixels = outer + weight * (inner + step / (share + 1e-9) - outer)
    return make_scene(alssm.Radiograph(pixels), [(KNEE, -1, Similarity(frame.factor, frame.shift + shift))])


def simulate_clutter(count: int, rng: np.random.Generator) -> list[Scene]:
    """Textures of every noise level, some with sharp edges."""
    scenes = []
    for _ in range(count):
        layers = [
            ndimage.gaussian_filter(rng.normal(size=(200, 200)), np.exp(rng.uniform(-1, 3, 2)))
            for _ in range(3)
        ]
        pixels = sum(
            np.tanh(each / each.std() * np.exp(rng.uniform(-1, 2))) * rng.random() for each in layers
        )
        scenes.append(make_scene(alssm.Radiograph(pixels), []))
    return scenes
