import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from napari_alssm import InputError, Outline, read_outlines
from napari_alssm.evaluation import evaluate as evaluation
from napari_alssm.evaluation.agreement import (
    LEVELS,
    describe_agreement,
    find_coverage,
    intraclass_correlation,
)
from napari_alssm.evaluation.evaluate import assign_folds, evaluate
from napari_alssm.evaluation.outline_error import MISSING, compare_outlines
from napari_alssm.io.dataset import Case
from napari_alssm.phantom.dataset import write_phantoms


def circle(radius, count=400, name="bone", sd=None):
    angles = np.linspace(0, 2 * np.pi, count, endpoint=False)
    points = 50 + radius * np.column_stack([np.cos(angles), np.sin(angles)])
    return Outline(name, points, True, sd=None if sd is None else np.full(count, sd))


def test_concentric_circles_are_their_difference_apart():
    candidates = [circle(25), circle(30.7, 300, sd=0.5), circle(30, name="other")]
    error = compare_outlines(candidates, circle(30), (100, 100))
    assert error.distance == pytest.approx(0.7, abs=0.005)
    assert list(error.coverage) == [level > 0.84 for level in LEVELS]  # 1.4 sd holds 83.8%


def test_a_missing_or_distant_outline_costs_the_limit():
    assert compare_outlines([], circle(30), (100, 100)).distance == MISSING
    assert compare_outlines([circle(2)], circle(40), (100, 100)).distance == MISSING


def test_the_border_is_not_scored_and_stopping_short_is():
    label = Outline("bone", np.array([[0.0, 50], [99, 50]]), False)
    bent = Outline("bone", np.array([[0.0, 70], [2, 50], [97, 50], [99, 20]]), False)
    short = Outline("bone", np.array([[4.0, 50], [40, 50], [75, 50]]), False)
    assert compare_outlines([bent], label, (100, 100)).distance == pytest.approx(0, abs=1e-9)
    assert compare_outlines([short], label, (100, 100)).distance == pytest.approx(200 / 91 / 2, abs=0.04)


def test_distances_are_isotropic():
    label, fitted = (Outline("bone", np.array([[0.0, at], [50, at], [99, at]]), False) for at in (50, 52))
    assert compare_outlines([fitted], label, (100, 100), (0.2, 0.1)).distance == pytest.approx(1)


def test_the_icc_is_that_of_the_variance_components():
    rng = np.random.default_rng(0)
    ratings = rng.normal(0, 2, (20000, 1)) + rng.normal(0, 1, (20000, 2))
    assert intraclass_correlation(ratings) == pytest.approx(4 / 5, abs=0.01)
    assert intraclass_correlation(ratings + np.array([0, 2])) == pytest.approx(4 / 7, abs=0.01)


def test_agreement_of_normal_errors():
    rng = np.random.default_rng(1)
    truth, errors, sd = rng.normal(size=20000), rng.normal(0, 0.5, 20000), np.full(20000, 0.5)
    np.testing.assert_allclose(find_coverage(errors, sd), LEVELS, atol=0.01)
    agreement = describe_agreement(truth + errors + 1, truth, sd)
    figures = [agreement[name] for name in ("lower_limit", "bias", "upper_limit")]
    np.testing.assert_allclose(figures, [0.02, 1, 1.98], atol=0.02)


@given(st.lists(st.sampled_from(["", "", "a", "b", "c"]), max_size=30), st.integers(2, 4), st.integers(0, 9))
def test_a_subject_is_in_one_fold_and_no_fold_is_empty(subjects, folds, seed):
    subjects = [*subjects, "a", "b", "c", ""]
    cases = [Case(Path(), subject=subject, name=str(number)) for number, subject in enumerate(subjects)]
    assigned = assign_folds(cases, folds, seed)
    assert set(assigned) == set(range(folds))
    assert all(len(set(assigned[np.array(subjects) == subject])) == 1 for subject in "abc")


def test_evaluation_scores_only_images_that_training_did_not_see(tiny_model, tmp_path, monkeypatch):
    dataset = write_phantoms(tmp_path / "knees", "knee", 5, seed=4)
    cases = pd.read_csv(dataset / "cases.csv").assign(subject=list("aabbc"))
    cases.to_csv(dataset / "cases.csv", index=False)
    shutil.copy(dataset / "images" / "knee-000.outlines.json", dataset / "images" / "knee-004.outlines.json")
    seen = []
    monkeypatch.setattr(evaluation, "train", lambda cases, **_: seen.append(cases) or tiny_model)
    out = tmp_path / "out"
    evaluate(dataset, out, folds=2, keep_models=True, workers=1)

    errors = pd.read_csv(out / "outline_errors.csv").merge(cases, on="image")
    for fold, trained in enumerate(seen, start=1):
        assert {case.subject for case in trained} == set(errors.subject[errors.fold != fold])
        assert (out / "models" / f"fold-{fold}.alssm").is_file()
    wrongly_labelled = errors.image == "knee-004.png"
    assert errors.error[~wrongly_labelled].max() < 1.5 < errors.error[wrongly_labelled].min()
    medial = pd.read_csv(out / "measurement_errors.csv").query("measure == 'jsw_min_medial'")
    np.testing.assert_allclose(medial.truth[:4], cases.gap_medial[:4], atol=0.1)
    summary = pd.read_csv(out / "measurement_summary.csv").set_index("measure")
    assert summary.bias["jsw_min_medial"] == pytest.approx((medial.value - medial.truth).mean())
    assert len(read_outlines(out / "knee-002.outlines.json")) == 2
    page = (out / "evaluation.html").read_text()
    assert page.index("knee-004.png") < min(page.index(f"knee-00{number}.png") for number in range(4))


def test_a_stopped_evaluation_trains_only_what_is_new(tiny_model, tmp_path, monkeypatch):
    dataset, out, trained = write_phantoms(tmp_path / "knees", "knee", 3, seed=4), tmp_path / "out", []
    monkeypatch.setattr(evaluation, "train", lambda cases, **_: trained.append(cases) or tiny_model)

    def stop(progress):
        if progress.stage.startswith("Fold 2"):
            raise KeyboardInterrupt

    for steps, total in (7, 2), (7, 2), (8, 4):
        with pytest.raises(KeyboardInterrupt):
            evaluate(dataset, out, folds=3, workers=1, steps=steps, progress=stop)
        assert len(trained) == total
    assert evaluate(dataset, out, folds=3, workers=1, steps=8).summary.failed == 0
    assert len(trained) == 5
    assert not list(out.rglob("*.alssm/*.alssm"))


def test_evaluation_refuses_before_training(tiny_dataset, tmp_path):
    with pytest.raises(InputError, match="15 subjects"):
        evaluate(tiny_dataset, tmp_path, folds=16)
    with pytest.raises(InputError, match="holds the dataset's images"):
        evaluate(tiny_dataset, tiny_dataset / "images")
