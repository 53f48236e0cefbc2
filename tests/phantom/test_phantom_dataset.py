import numpy as np
import pytest

from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.io.dataset import read_dataset
from napari_alssm.measure.joints import measure_outlines
from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.phantom.knee import simulate_knee


@pytest.mark.parametrize(
    ("kind", "column", "key"),
    [("finger", "gap_pip", "PIP/jsw"), ("knee", "gap_medial", "tibiofemoral/jsw_min_medial")],
)
def test_a_written_dataset_reads_back_with_its_gaps(tmp_path, kind, column, key):
    cases = read_dataset(write_phantoms(tmp_path, kind, 4, gap_range=(0, 3), spacing=0.5))
    anatomy = infer_anatomy([case.outlines for case in cases])
    assert anatomy == load_anatomy(kind)
    gaps = [float(case.columns[column]) for case in cases]
    assert len(set(gaps)) == 4 and min(gaps) >= 0 and max(gaps) <= 3
    for case, gap in zip(cases, gaps, strict=True):
        image = case.read()
        assert image.pixels.dtype == np.uint16
        measured = measure_outlines(anatomy, case.outlines, appears_as=image.side, spacing=image.spacing)
        assert measured[key] == pytest.approx(gap, abs=0.005)


def test_the_listed_seed_gives_the_image_and_datasets_share_none(tmp_path):
    first, second = (read_dataset(write_phantoms(tmp_path / str(n), "knee", 3, n, spacing=1)) for n in (0, 1))
    assert len({case.columns["seed"] for case in first + second}) == 6
    again = simulate_knee(int(first[1].columns["seed"]), spacing=1)
    assert np.array_equal(first[1].read().pixels, again.image.pixels)


def test_existing_files_are_never_replaced(tmp_path):
    (tmp_path / "cases.csv").write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        write_phantoms(tmp_path, "knee", 1)
    assert (tmp_path / "cases.csv").read_text() == "mine"


@pytest.mark.parametrize("options", [{"kind": "hip"}, {"count": 0}, {"gap_range": (0, 50)}, {"blur": -1}])
def test_bad_arguments_write_nothing(tmp_path, options):
    with pytest.raises(InputError):
        write_phantoms(tmp_path, **{"kind": "knee", "count": 2} | options)
    assert not list(tmp_path.iterdir())
