import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm.geometry.frame import frame_depth, open_at_frame
from napari_alssm.geometry.outline import arc_lengths

SHAPE = (200, 160)


def test_depth_is_measured_from_the_pixels_outer_edge():
    assert frame_depth(np.array([[0, 50], [100, 159.5], [-3, 9]]), SHAPE).tolist() == [0.5, 0, -2.5]


@given(top=st.floats(-30, 2.4), start=st.integers(0, 3), reverse=st.booleans())
def test_a_cut_opens_from_any_start_and_direction(top, start, reverse):
    box = np.roll(np.array([[top, 40], [top, 120], [90, 120], [90, 40]]), start, axis=0)
    points, closed = open_at_frame(box[::-1] if reverse else box, SHAPE)
    assert not closed
    assert sorted(points[[0, -1], 1]) == [40, 120]
    assert np.all(np.abs(points[[0, -1], 0] - max(top, 0)) < 2)
    assert points[1:-1, 0].tolist() == [90, 90]


def test_the_longest_run_is_the_opening():
    touching_a_side = np.array([[0, 40], [0, 120], [60, 130], [70, 159], [100, 159], [110, 40]], float)
    points, closed = open_at_frame(touching_a_side, SHAPE)
    assert not closed
    assert points[[0, -1], 0].max() < 2
    assert points[:, 1].max() == 159


def test_a_cut_may_turn_a_corner():
    points, closed = open_at_frame(np.array([[0, 0], [0, 70], [50, 70], [50, 0]], float), SHAPE)
    assert not closed
    assert arc_lengths(points, closed)[-1] == pytest.approx(120, abs=4)


@pytest.mark.parametrize("radius", [15, 60])
@pytest.mark.parametrize("clearance", [1, 2, 3, 10])
def test_a_whole_bone_near_the_frame_stays_closed(radius, clearance):
    angles = np.linspace(0, 2 * np.pi, 90, endpoint=False)
    circle = radius * np.column_stack([np.cos(angles), np.sin(angles)]) + [radius + clearance - 0.5, 80]
    points, closed = open_at_frame(circle, SHAPE)
    assert closed
    assert np.array_equal(points, circle)
