"""What `fit`, `sample`, `edge_maps` and `correct` accept, and how they refuse the rest."""

import numpy as np
import pytest
from PIL import Image

import napari_alssm as alssm

ONE_SENTENCE = r"^[^\n]+\.$"


@pytest.fixture(scope="module")
def pixels():
    return alssm.simulate_knee(100).image.pixels


@pytest.fixture(scope="module")
def path(pixels, tmp_path_factory):
    path = tmp_path_factory.mktemp("inputs") / "a.png"
    Image.fromarray(pixels).save(path)
    return path


@pytest.fixture(scope="module")
def result(tiny_model, pixels):
    return tiny_model.fit(alssm.Radiograph(pixels))


def test_a_path_an_array_and_colours_give_the_same_outlines(tiny_model, pixels, path, result):
    colours = np.dstack([pixels] * 3)
    for image in (
        path,
        str(path),
        pixels,
        colours,
        alssm.Radiograph(colours),
        alssm.Radiograph(pixels.astype(">u2")),
    ):
        np.testing.assert_array_equal(tiny_model.fit(image).outlines[0].points, result.outlines[0].points)
    assert tiny_model.sample(path, draws=10).image == "a.png"
    assert set(tiny_model.edge_maps(pixels).probabilities) == {"femur", "tibia"}


def test_one_number_is_a_spacing_and_an_array_is_a_box(tiny_model, pixels):
    found = tiny_model.fit(alssm.Radiograph(pixels, 0.3), box=np.array([0, 0, *pixels.shape]))
    assert (found.spacing, len(found.outlines)) == ((0.3, 0.3), 2)


@pytest.mark.parametrize("method", ["fit", "sample", "edge_maps"])
@pytest.mark.parametrize(
    "image",
    [
        None,
        3,
        "absent.png",
        ["a.png", "b.png"],
        np.arange(5.0),
        np.ones((9, 9, 9)),
        np.eye(9) * 1j,
        np.zeros((0, 0)),
        np.zeros((9, 9, 0)),
        alssm.Radiograph(np.full((9, 9), np.nan)),
        alssm.Radiograph(np.zeros((0, 9))),
        alssm.Radiograph([[1, 2], [3]]),
        alssm.Radiograph("a.png"),
        alssm.Radiograph(np.eye(9), (0, -1)),
    ],
)
def test_what_is_no_image_is_refused(tiny_model, method, image):
    with pytest.raises(alssm.InputError, match=ONE_SENTENCE):
        getattr(tiny_model, method)(image)


@pytest.mark.parametrize("method", ["fit", "sample", "edge_maps"])
@pytest.mark.parametrize(
    "box", [(1, 2, 3), "knee", (0, 0, np.nan, 9), [[0, 0], [9]], (9e3, 9e3, 1e4, 1e4), 5]
)
def test_a_bad_box_is_refused(tiny_model, pixels, method, box):
    with pytest.raises(alssm.InputError, match="box"):
        getattr(tiny_model, method)(pixels, box=box)


@pytest.mark.parametrize("preset", ["default", "seise"])
@pytest.mark.parametrize("box", [(50, 50, 50, 50), (-1e9, -1e9, 1e9, 1e9)])
def test_a_box_of_no_use_gives_a_result(tiny_model, pixels, preset, box):
    assert tiny_model.sample(pixels, preset=preset, box=box, draws=10).status in ("review", "failed")


@pytest.mark.parametrize(
    ("method", "options"),
    [
        ("fit", {"seed": -1}),
        ("sample", {"seed": 0.5}),
        ("sample", {"draws": "9"}),
        ("edge_maps", {"truth": "a.json"}),
    ],
)
def test_a_bad_option_is_refused(tiny_model, pixels, method, options):
    with pytest.raises(alssm.InputError, match=ONE_SENTENCE):
        getattr(tiny_model, method)(pixels, **options)


@pytest.mark.parametrize(
    ("anchors", "bones"),
    [
        ([[1, 2], [3]], ()),
        ([[1, 2, 3], [4, 5, 6]], ()),
        ([[np.nan, 2]], ()),
        ("here", ()),
        (None, ()),
        ([[1, 2]], ["patella"]),
        ([[1, 2]], ["femur", "tibia"]),
        ([[1, 2]], 3),
    ],
)
def test_bad_anchors_are_refused(tiny_model, result, anchors, bones):
    with pytest.raises(alssm.InputError, match=r"^A correction [^\n]+\.$"):
        tiny_model.correct(result, anchors, bones)
