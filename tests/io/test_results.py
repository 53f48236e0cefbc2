import csv
import json

import numpy as np
import pandas as pd
import pytest

from napari_alssm import write_result
from napari_alssm.anatomy.reader import load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.io.atomic import atomic_path, write_text
from napari_alssm.io.outline_json import read_outline_file
from napari_alssm.io.results import write_table
from napari_alssm.quality.flags import Flag, fail_with
from napari_alssm.result import BonePosterior, Instance, Result


def test_a_result_keeps_its_side_uncertainty_and_spacing(tmp_path, ellipse):
    points, sd = ellipse(), np.linspace(0.1, 1, 200)
    bone = BonePosterior("femur", False, points, points, points[None], sd)
    instance = Instance("left", (bone,), (Flag("unusual_image"),), "left", "header")
    write_result(
        Result("a.dcm", load_anatomy("knee"), (instance,), (0.2, 0.1), "detector"), tmp_path / "a.json"
    )
    file = read_outline_file(tmp_path / "a.json")
    (outline,) = file.outlines
    assert (file.image, file.spacing, file.spacing_source) == ("a.dcm", (0.2, 0.1), "detector")
    assert (outline.instance, outline.status, outline.extra["side"]) == ("left", "review", "left")
    assert np.allclose(outline.points, points, atol=1e-4)
    assert np.allclose(outline.sd, sd, atol=1e-4)


def test_a_failed_result_says_why_in_strict_json(tmp_path):
    result = Result("a.png", load_anatomy("knee"), (), flags=(fail_with("not_found", "No knee."),))
    write_result(result, tmp_path / "a.json", extra={"values": np.array([1, np.nan])})
    content = json.loads((tmp_path / "a.json").read_text(), parse_constant=pytest.fail)
    assert (content["status"], content["message"], content["outlines"]) == ("failed", "No knee.", [])
    assert content["values"] == [1, None]


def test_formulas_stay_text_and_negative_numbers_stay_numbers(tmp_path):
    names = ["=1+1.png", "+a", "-a", "@a", " =a", "-1.5", "a\r=b", "Zoë, 2"]
    frame = pd.DataFrame({"image": names, "=column": pd.Categorical(names), "value": -0.25})
    write_table(frame, tmp_path / "a.csv")
    with (tmp_path / "a.csv").open(encoding="utf-8", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["image", "'=column", "value"]
    assert rows == [[name, name, "-0.25"] for name in [f"'{name}" for name in names[:5]] + names[5:]]
    assert frame["image"].tolist() == names


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(KeyboardInterrupt), atomic_path(tmp_path / "a.txt") as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
    with pytest.raises(InputError, match="cannot be written"):
        write_text(tmp_path / "a.txt/b.txt", "new")
