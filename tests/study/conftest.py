import shutil
from dataclasses import replace

import numpy as np
import pytest

import napari_alssm as alssm


@pytest.fixture(scope="session")
def labelled_phantoms(tmp_path_factory):
    return alssm.write_phantoms(tmp_path_factory.mktemp("phantoms") / "knees", "knee", 4, seed=7)


@pytest.fixture
def images(labelled_phantoms, tmp_path):
    """Two knees, a.png and b.png, with no labels, below a folder that is named after a patient."""
    folder = tmp_path / "case-0417" / "films"
    folder.mkdir(parents=True)
    for number, name in enumerate("ab"):
        shutil.copy(labelled_phantoms / "images" / f"knee-00{number}.png", folder / f"{name}.png")
    return folder


@pytest.fixture(scope="session")
def remembered_fits():
    return {}


@pytest.fixture
def model(tiny_model, remembered_fits, monkeypatch):
    """The tiny model, which fits each picture only once in all these tests."""
    fit = alssm.Model.fit

    def remember(self, image, **options):
        options = {"preset": "default", "seed": 0, "box": None} | options
        key = self.identifier, image.pixels.tobytes(), image.spacing, image.side, *options.values()
        if key not in remembered_fits:
            remembered_fits[key] = fit(self, image, **options)
        return replace(remembered_fits[key], image=image.name)

    monkeypatch.setattr(alssm.Model, "fit", remember)
    return tiny_model


@pytest.fixture
def correct(model):
    """Puts a point some pixels inside the femur, and stores the result."""

    def correct(study, case, depth=3):
        automatic = study.read(case).latest.automatic
        segment = next(each.segment for each in automatic.measures if each.measure == "jsw_0.250")
        corrected = model.correct(automatic, [segment[np.argmin(segment[:, 0])] - (depth, 0)], ["femur"])
        study.save_fit(case, corrected, automatic)
        return corrected

    return correct
