"""The knee paper's model from labels to outlines, with no network anywhere."""

from dataclasses import replace

import numpy as np
import pytest

import napari_alssm as alssm
from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.evaluation.outline_error import compare_outlines
from napari_alssm.fitting.calibration import Calibration
from napari_alssm.geometry.outline import Outline
from napari_alssm.measure.condyles import find_least_width, trace_profile
from napari_alssm.measure.reading import to_plane
from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.progress import ignore_progress
from napari_alssm.sampling.diagnostics import diagnose
from napari_alssm.sampling.problems import place_coarsely, pose_as_paper
from napari_alssm.sampling.run import walk_as_paper, walk_hamiltonian
from napari_alssm.sampling.whitening import find_mode
from napari_alssm.training.knee_paper import learn_seise
from napari_alssm.training.training_set import prepare_training_set


def learn(cases, weight):
    anatomy = infer_anatomy([case.outlines for case in cases])
    training_set = prepare_training_set(cases, anatomy, 0, "The dataset", ignore_progress)
    seise = replace(learn_seise(training_set, np.ones(len(cases), bool)), weight=weight)
    return alssm.Model(
        anatomy, None, (), training_set.geometry.pose, training_set.template, {}, Calibration(), seise
    )


def learn_phantoms(folder, **options):
    return learn(alssm.read_dataset(write_phantoms(folder, "knee", 12, seed=3, **options)), weight=1000)


def find_outlines(model, image, overlap=True):
    problem = pose_as_paper(model, place_coarsely(model, image, None, 0), overlap=overlap)
    bones = zip(model.anatomy.bone_names, problem.target.outlines(problem.mode), problem.visible, strict=True)
    return [Outline(name, problem.view.to_image(points[shown]), False) for name, points, shown in bones]


def measure_error(outlines, image, labels):
    return np.mean([compare_outlines(outlines, label, image.pixels.shape).distance for label in labels])


@pytest.fixture(scope="module")
def thick(tmp_path_factory):
    return learn_phantoms(tmp_path_factory.mktemp("thick"), soft_tissue=3)


@pytest.mark.parametrize(("side", "inverted"), [("left", False), ("right", False), ("left", True)])
def test_either_side_and_polarity_is_found(thick, side, inverted):
    knee = simulate_knee(50, side=side, soft_tissue=3)
    image = alssm.Radiograph(65535 - knee.image.pixels if inverted else knee.image.pixels)
    best = pose_as_paper(thick, place_coarsely(thick, image, None, 0)).detection
    assert (best.view.mirrored, best.inverted) == (side == "left", inverted)
    assert measure_error(find_outlines(thick, image), image, knee.outlines) < 1.5


def test_the_overlap_terms_find_an_overlap_under_thick_soft_tissue(monkeypatch, tmp_path):
    """The terms take an outline for the end of a bone's shadow, so here the plateau's band is at its edge."""
    monkeypatch.setattr("napari_alssm.phantom.knee.BAND_DEPTH", 0.0)
    thick, errors = learn_phantoms(tmp_path, soft_tissue=3, rim=1), []
    for seed in range(60, 63):
        knee = simulate_knee(seed, gaps={"medial": -1.5}, soft_tissue=3, rim=1)
        found = [find_outlines(thick, knee.image, overlap) for overlap in (True, False)]
        curves = [[to_plane(bone.points[None], False, None) for bone in each] for each in found]
        widths = [0.3 * find_least_width(trace_profile(*each, knee.side), "medial")[0][0] for each in curves]
        errors.append(np.abs(np.add(widths, 1.5)))
    with_terms, without = np.median(errors, axis=0)
    assert with_terms < 1.5
    assert without > 2 * with_terms


def test_patches_leave_out_the_other_bone_and_the_grey_scale_is_learned(tmp_path):
    narrow = {"gap_range": (-2, 2.5)}
    linear, logarithmic = (
        learn_phantoms(tmp_path / str(mapped), log_mapped=mapped, **narrow).seise.bands
        for mapped in (False, True)
    )
    at_joint = linear.mean[0, linear.at_joint[0]].mean(axis=0)
    assert at_joint[-4:].mean() - at_joint.min() < 0.25 * np.ptp(at_joint)
    assert logarithmic.attenuation < linear.attenuation


def test_it_runs_on_overlapping_finger_joints(real_data):
    cases = alssm.read_dataset(real_data / "mcp")
    model, errors = learn(cases[:30], weight=100), []
    for case in cases[30:37]:
        image = case.read()
        errors.append(measure_error(find_outlines(model, image), image, case.outlines))
    assert np.median(errors) < 3


def test_both_samplers_agree_on_a_real_knee(real_data):
    cases = alssm.read_dataset(real_data / "knee")
    model = learn(cases[1:13], weight=30)
    bands = replace(model.seise.bands, grid=replace(model.seise.bands.grid, stride=5))
    shapes = tuple(shape.truncate(2) for shape in model.seise.shapes)
    model = replace(model, seise=replace(model.seise, shapes=shapes, bands=bands))
    problem = pose_as_paper(model, place_coarsely(model, cases[0].read(), None, 0))
    problem = replace(problem, mode=find_mode(problem.target, problem.mode))
    means, sds, errors = [], [], []
    for batches in (walk_hamiltonian(problem, 0, 1000), walk_as_paper(problem, 0, 2500)):
        draws = np.concatenate([batch.positions for batch in batches if not batch.warming], axis=1)
        ess = diagnose({str(index): trace for index, trace in enumerate(np.moveaxis(draws, -1, 0))})[1]
        means.append(draws.mean(axis=(0, 1)))
        sds.append(draws.std(axis=(0, 1)))
        errors.append(sds[-1] / np.sqrt(list(ess.values())))
    assert np.all(np.hypot(*errors) < 0.12 * sds[0])
    assert np.all(np.abs(means[0] - means[1]) < 4 * np.hypot(*errors))
    assert sds[0] == pytest.approx(sds[1], rel=0.15)
