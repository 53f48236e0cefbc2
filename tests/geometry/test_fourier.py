import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.fourier import interpolate_fourier, smooth_outline
from napari_alssm.geometry.outline import normals


def circle(count, turns=1.0, start=0.0):
    angles = start + np.linspace(0, 2 * np.pi * turns, count, endpoint=turns < 1)
    return 40 * np.column_stack([np.cos(angles), np.sin(angles)])


@pytest.mark.parametrize("closed", [True, False])
def test_a_series_of_few_terms_is_interpolated_exactly(closed):
    def curve(count):
        s = np.linspace(0, 1, count, endpoint=not closed)[:, None]
        return (
            np.cos(2 * np.pi * s * [1, 3] + 0.4) if closed else 2 + s * [1, -3] + np.sin(np.pi * s * [2, 5])
        )

    np.testing.assert_allclose(interpolate_fourier(curve(30), closed, 77), curve(77), atol=1e-12)


@given(st.sampled_from([8, 13, 200, 2000]), st.floats(0, 6), st.booleans())
def test_any_drawing_of_a_circle_gives_the_circle(count, start, backwards):
    drawn = circle(count, start=start)[:: -1 if backwards else 1]
    points = smooth_outline(drawn, closed=True)
    assert points.shape == (110, 2)
    np.testing.assert_allclose(np.linalg.norm(points, axis=1), 40, atol=0.06)
    np.testing.assert_allclose(normals(points, True), points / 40, atol=0.01)


@pytest.mark.parametrize("closed", [True, False])
def test_repeated_vertices_and_spikes_change_nothing(closed):
    clean = circle(60, 1 if closed else 0.7)
    slipped = np.vstack([clean[:10], clean[9:30], [1.6 * clean[29]], clean[29:]])
    np.testing.assert_allclose(smooth_outline(slipped, closed), smooth_outline(clean, closed), atol=1e-9)


def test_an_open_outline_keeps_its_ends():
    arc = circle(300, 0.6)
    np.testing.assert_allclose(smooth_outline(arc[::-1], closed=False)[[0, -1]], arc[[0, -1]], atol=1e-9)


def test_signed_distance_to_a_circle_is_the_radius_less_its_own():
    points = np.random.default_rng(0).uniform(-60, 60, (200, 2))
    nearest = find_nearest(points, circle(2000), closed=True)
    np.testing.assert_allclose(nearest.distance, np.linalg.norm(points, axis=1) - 40, atol=1e-3)


def test_points_past_an_open_end_are_not_beside_the_curve():
    line = np.column_stack([np.zeros(11), np.arange(11.0)])
    assert find_nearest(np.array([[1, -1.0], [1, 4.5], [1, 11]]), line, False).beside.tolist() == [0, 1, 0]
