"""Naming fingers from keypoints that are laid out by construction."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.detection.detector import DIP, KINDS, KNEE, MCP, PIP, Keypoint
from napari_alssm.detection.hands import FINGERS, REACH, link_joints
from napari_alssm.geometry.similarity import Similarity

UPRIGHT = Similarity()


def lay_hand(side, place=UPRIGHT, digits=(1, 2, 3, 4), certainty=0.8):
    """Fingers up (towards smaller rows), and so a right thumb on the left."""
    keypoints = []
    for digit in digits:
        votes = np.log(np.where(np.arange(5) == digit, certainty, (1 - certainty) / 4))
        for kind in (MCP, PIP, DIP) if digit else (MCP, DIP):
            centre = complex(-16 * REACH[kind], 21 * (digit - 2.5) * (1 if side == "right" else -1))
            frame = Similarity(-16 * KINDS[kind].width / KINDS[MCP].width, centre)
            keypoints.append(Keypoint(kind, place.after(frame), 0.9, votes, False))
    return keypoints


@given(st.sampled_from(["left", "right"]), st.floats(0, 360), st.floats(0.2, 9), st.permutations(range(14)))
def test_a_hand_is_named_at_any_angle_and_size(side, degrees, size, order):
    keypoints = lay_hand(side, Similarity(size * np.exp(1j * np.radians(degrees)), 40 + 7j), range(5))
    chains = link_joints([keypoints[each] for each in order])
    assert sorted(chain.label.finger for chain in chains) == sorted(FINGERS)
    for chain in chains:
        assert [keypoint.kind for keypoint in chain.keypoints] == [MCP, PIP, DIP]
        assert (chain.label.side, chain.label.is_sure) == (side, True)
        assert {keypoint.digits.argmax() for keypoint in chain.keypoints} == {
            1 + FINGERS.index(chain.label.finger)
        }


def test_two_hands_are_kept_apart():
    chains = link_joints([*lay_hand("left"), *lay_hand("right", Similarity(1, 150j))])
    assert {(chain.label.side, chain.knuckle.imag > 75) for chain in chains} == {
        ("left", False),
        ("right", True),
    }
    assert (len(chains), len({chain.label.hand for chain in chains})) == (8, 2)


def test_a_missed_finger_shifts_no_name():
    chains = link_joints(lay_hand("right", digits=(1, 3, 4)))
    assert [chain.label.finger for chain in chains] == ["index", "ring", "little"]


def test_names_that_the_detector_cannot_tell_are_unsure():
    assert not any(
        chain.label.is_sure for chain in link_joints(lay_hand("right", digits=(2, 3), certainty=0.22))
    )


@pytest.mark.parametrize(
    "keypoints", [lay_hand("left", digits=(2,)), [Keypoint(KNEE, Similarity(-80), 0.9, np.zeros(5), False)]]
)
def test_a_lone_finger_or_a_knee_has_no_place(keypoints):
    (chain,) = link_joints(keypoints)
    assert (chain.label, len(chain.keypoints)) == (None, len(keypoints))
