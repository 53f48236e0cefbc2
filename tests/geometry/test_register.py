import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.geometry.align import align, guess_alignment
from napari_alssm.geometry.correspond import correspond
from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.outline import resample
from napari_alssm.geometry.register import find_mirrored, register_bone
from napari_alssm.geometry.similarity import Similarity, mirror


def bone(bump=1.0, span=(0, 2 * np.pi), closed=True):
    """An asymmetric oval with a bump at the angle `bump`; and the bump's tip."""

    def at(angles):
        radius = 1 + 0.2 * np.cos(2 * angles) + 0.08 * np.sin(3 * angles + 1)
        radius += 0.2 * np.exp(-(((angles - bump) / 0.2) ** 2))
        return radius[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])

    return resample(at(np.linspace(*span, 2000, endpoint=not closed)), closed, 440), at(np.array([bump]))[0]


@given(st.floats(-3, 3), st.floats(0.5, 200), st.integers(0, 439))
def test_alignment_undoes_any_similarity(angle, scale, start):
    template = bone()[0]
    curve = np.roll(Similarity(scale * np.exp(1j * angle), 30 - 7j)(template), start, axis=0)
    pose, left = align(curve, template, True, guess_alignment(curve, template, True))
    np.testing.assert_allclose(np.roll(pose(curve), -start, axis=0), template, atol=2e-3)
    assert left < 1e-3


def test_one_landmark_follows_a_feature_that_slides_along_the_outline():
    curves, tips = map(np.array, zip(*[bone(bump) for bump in np.linspace(0.85, 1.15, 9)], strict=True))
    positions = correspond(curves, resample(curves[4], True, 110), True)
    assert (np.diff(positions, axis=1) > 0).all()
    along = [
        find_nearest(tip[None], curve, True).position[0] / 440
        for curve, tip in zip(curves, tips, strict=True)
    ]
    landmarks = [np.interp(at, row, np.arange(110)) for at, row in zip(along, positions, strict=True)]
    assert np.std(landmarks) < 0.5 * np.std(110 * np.array(along))


def test_where_the_frame_cuts_an_open_outline_is_no_part_of_its_shape():
    rng = np.random.default_rng(0)
    spans = np.column_stack([rng.uniform(-1.3, -0.7, 12), rng.uniform(2.7, 3.3, 12)])
    registered = register_bone({case: bone(1.0, span, False)[0] for case, span in enumerate(spans)}, False)
    common = registered.drawn.all(axis=0)
    assert 60 < common.sum() < 100
    assert registered.shapes[:, common].std(axis=0).max() < 0.01


@pytest.mark.parametrize("stated", [[None] * 8, [False, True, None, None, None, None, True, False]])
def test_mirrored_cases_are_found_even_against_a_wrongly_stated_side(stated):
    flipped = np.array([0, 1, 1, 0, 1, 0, 0, 0], bool)
    curves = {case: bone(0.9 + 0.03 * case)[0] for case in range(8)}
    curves = {case: mirror(curve) if flipped[case] else curve for case, curve in curves.items()}
    assert find_mirrored([(curves, True)], stated).tolist() == flipped.tolist()
