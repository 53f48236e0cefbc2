"""The scripts of the papers' experiments run, give sound figures and carry on from their folds."""

import importlib
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import typer

from napari_alssm.phantom.dataset import write_phantoms


@pytest.fixture
def load_script(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1] / "benchmarks")
    return importlib.import_module


def test_the_hand_experiment_keeps_images_out_of_their_own_fold(load_script, tmp_path, monkeypatch):
    script, taught = load_script("hand_paper"), []
    dataset = write_phantoms(tmp_path / "joints", "finger", 12, joint="MCP")
    train = script.training.train

    def watch(cases, **settings):
        taught.append({case.name for case in cases})
        return train(cases, **settings)

    monkeypatch.setattr(script.training, "train", watch)
    settings = {"folds": 4, "tests": 1, "steps": 100, "q": [1, 4], "encoder": "random"}
    for _ in range(2):
        script.main([str(dataset)], tmp_path / "out", **settings)

    folder = tmp_path / "out" / "joints"
    errors = pd.read_csv(folder / "errors.csv")
    assert len(taught) == 1
    assert errors.image.nunique() == 3
    assert len(taught[0]) == 9 and taught[0].isdisjoint(errors.image)
    outlines = errors.query("of == 'outline'").groupby("method").error.mean()
    assert outlines["true/linear/4"] < min(outlines["true/linear/1"], outlines["hessian/linear/4"])
    assert np.isfinite(pd.read_csv(folder / "differences.csv")[["mean", "se"]]).all(axis=None)
    assert {path.name for path in folder.glob("*.png")} == {"outline.png", "width.png"}
    with pytest.raises(typer.BadParameter, match="other settings"):
        script.main([str(dataset)], tmp_path / "out", **settings | {"steps": 101})


def test_differences_are_paired_by_image(load_script):
    rows = [
        {"of": "outline", "unit": "px", "image": image, "method": method, "error": level + extra}
        for image, level, gain in (("a", 1, 0.1), ("b", 9, 0.3))
        for method, extra in (("default", 0), ("default/linear", gain))
    ]
    table = load_script("hand_paper").compare_in_pairs(pd.DataFrame(rows), [1]).set_index("difference")
    assert table.loc["default/linear - default", ["mean", "se"]].tolist() == pytest.approx([0.2, 0.1])


def test_the_knee_experiment_outlines_a_phantom_that_it_left_out(load_script, tmp_path):
    script, folder = load_script("knee_paper"), tmp_path / "phantoms"
    script.main(["phantoms"], tmp_path, count=10, tests=1, draws=60)
    first = (folder / "folds" / "1.csv").stat().st_mtime_ns
    script.main(["phantoms"], tmp_path, count=10, tests=1, draws=60)

    assert (folder / "folds" / "1.csv").stat().st_mtime_ns == first
    means = pd.read_csv(folder / "summary.csv", index_col="of")["mean"]
    assert max(means["femur, MAP"], means["tibia, MAP"]) < 0.6  # mm: two pixels
    assert abs(means["area, MAP"]) < 15
    assert {path.name for path in folder.glob("*.png")} == {"example.png", "distances.png", "areas.png"}
