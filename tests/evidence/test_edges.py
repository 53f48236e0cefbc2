import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit
from scipy.stats import multivariate_normal

from napari_alssm.evidence.edges import EdgeEvidence, find_crossings, link_neighbours
from napari_alssm.evidence.view import View
from napari_alssm.geometry.distance import pixel_centres
from napari_alssm.geometry.similarity import Similarity
from napari_alssm.io.radiograph import Radiograph


@given(st.floats(-5, 5), st.floats(0.5, 3))
def test_a_straight_edge_is_found_within_a_pixel_with_its_width(shift, width):
    logits = np.tile((20 + shift - np.arange(40)) / width, (1, 10, 1))
    offset, found_width, found = find_crossings(logits, np.array([[[5.0, 20]]]), np.array([[[0.0, 1]]]), 8)
    assert found.all()
    assert (offset.item(), found_width.item()) == pytest.approx((shift, width), abs=1e-6)


def test_edge_evidence_is_a_gaussian_with_exponential_correlation():
    rng = np.random.default_rng(0)
    targets = np.column_stack([np.zeros(12), 2.0 * np.arange(12)])[None]
    used, sd = np.arange(12)[None] < 11, rng.uniform(0.5, 2, (1, 12))
    evidence = EdgeEvidence(
        targets, np.tile([1.0, 0], (1, 12, 1)), used / sd, link_neighbours(targets, used, 7)
    )
    covariance = (np.exp(-np.abs(targets[0, :, 1:] - targets[0, :, 1]) / 7) * sd * sd.T)[:11, :11]
    moves = rng.normal(size=targets.shape)
    value, gradient = evidence(targets + moves)
    gaussian, errors = multivariate_normal(cov=covariance), moves[0, :11, 0]
    assert value == pytest.approx(gaussian.logpdf(errors) - gaussian.logpdf(0 * errors))
    np.testing.assert_allclose(gradient[0, :11, 0], -np.linalg.solve(covariance, errors))
    root = evidence.whiten(targets, np.eye(24).reshape(1, 12, 2, 24))[:, :22:2]
    np.testing.assert_allclose(root.T @ root, np.linalg.inv(covariance), atol=1e-10)


@given(st.floats(0.5, 7), st.floats(-3, 3), st.booleans(), st.sampled_from([None, (0.2, 0.1)]))
def test_a_view_shows_a_blob_where_its_geometry_says(scale, angle, mirrored, spacing):
    keypoint = np.array([150.3, 161.8])
    pixels = expit(4 - np.linalg.norm(pixel_centres((301, 333)) - keypoint, axis=1) ** 2 / (2.5 * scale) ** 2)
    centre = complex(150 + 2 * scale, (160 - 3 * scale) * (0.5 if spacing else 1))
    image = Radiograph(pixels.reshape(301, 333), spacing)
    vars(image)["valid"] = None  # else the blob is taken for a burned-in marker
    view = View(image, (48, 48), Similarity(scale * np.exp(1j * angle), centre), mirrored)
    shown = view.render()[0].ravel()
    shown -= shown.min()
    np.testing.assert_allclose(
        shown @ pixel_centres((48, 48)) / shown.sum(), view.from_image(keypoint), atol=0.05
    )
