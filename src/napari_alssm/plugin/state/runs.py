"""Running a method on the session's image, correcting its result, and putting that in the viewer."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_alssm.io.radiograph import Radiograph
from napari_alssm.model.starter import suggest_starter
from napari_alssm.plugin.layers import result_layers
from napari_alssm.plugin.layers.images import radiograph_from_layer
from napari_alssm.plugin.layers.overlay import set_visible
from napari_alssm.plugin.layers.show import list_layers, shows_samples
from napari_alssm.plugin.state.jobs import Job
from napari_alssm.plugin.state.session import Session
from napari_alssm.result import Result
from napari_alssm.study.saved_result import carry_rejections, reject_joints, rescale

if TYPE_CHECKING:
    from napari_alssm.model.model import Model

Method = Callable[["Model", Radiograph, Job], Result]


def run_method(session: Session, title: str, method: Method) -> None:
    """Start a fit or a sampler. The user's points are kept if they can correct this method's result.

    Unless the user has chosen a model, it is the starter model that suits the image.
    """
    present, anchors, anchor_bones = session.model, session.anchors, session.anchor_bones
    is_chosen, present_name = present is not None and not session.model_is_suggested, session.model_name
    assert session.image is not None
    image = radiograph_from_layer(session.image, session.viewer.layers)

    def work(job: Job) -> tuple[Result, Result]:
        from napari_alssm.model.file import load_model  # slow to import

        name = present_name if is_chosen else suggest_starter(image)
        model = present if present and name == present_name else load_model(name)
        if model is not present:
            job.post(partial(_adopt_starter, session, present), model, name)
        automatic = _measure(method(model, image, job))
        corrects = automatic.instances and len(anchors)
        corrected = (
            model.correct(automatic, anchors, _list_bones(anchor_bones, model)) if corrects else automatic
        )
        return automatic, _measure(corrected) if corrected.method == automatic.method else automatic

    def done(results: tuple[Result, Result]) -> None:
        moved = session.anchors is not anchors and bool(results[0].instances)
        if not moved and results[0] is results[1] and len(session.anchors):
            session.set_anchors(np.empty((0, 2)))
        publish(session, *results)
        if moved:
            run_correction(session)

    session.runner.start(title, work, done)


def run_fit(session: Session, **settings: Any) -> None:
    """Fit the session's image, within its box if it has one."""
    settings |= {"box": session.box, "truth": session.drawn}
    run_method(session, "Fitting", lambda model, image, _: model.fit(image, **settings))


def run_correction(session: Session) -> None:
    """Condition the result on the session's points; during a run, they wait for its end.

    This takes a few tens of milliseconds, so it uses no worker: the point and its effect appear together.
    """
    model, automatic = session.model, session.automatic
    if model is None or automatic is None or session.runner.busy:
        return
    live = automatic.model == model.identifier and any(each.state for each in automatic.instances)
    if live:
        corrected = model.correct(automatic, session.anchors, _list_bones(session.anchor_bones, model))
        # The image may have been calibrated since it was fitted.
        publish(session, automatic, rescale(corrected, automatic.spacing, automatic.spacing_source))
    else:  # read from a file, or made by another model
        run_fit(session)


def fit_study(session: Session) -> None:
    """Fit the study's remaining images in the background, then show the one in hand."""
    study, model = session.study, session.model
    if study is None or model is None:
        return

    def done(_: None) -> None:
        case = session.case if session.study is study and not session.runner.busy else None
        fit = case and study.read(case).latest
        if fit and (session.result is None or session.result.model != fit.result.model):
            session.update(automatic=fit.automatic, result=fit.result)
            draw_result(session, fit.result)

    session.background.start("Fitting the study", lambda job: study.fit_remaining(model, job.report), done)


def publish(session: Session, automatic: Result, result: Result) -> None:
    """Make a result the session's, and draw it."""
    samples = session.overlay.layers.get(result_layers.SAMPLES)
    if samples is not None and session.result is not None and session.result.method != result.method:
        set_visible(samples, shows_samples(result))
    draw_result(session, result)
    rejected = carry_rejections(session.rejected, result)
    session.update(automatic=automatic, result=result, rejected=rejected, accepted=False)
    session.tell("ran")


def draw_result(session: Session, result: Result | None) -> None:
    """Refill the outline and the band at once. What takes longer follows in turns."""
    overlay = session.overlay
    if result is None or not result.instances:
        overlay.empty(*result_layers.ROLES)
        session.in_turns("result", [])
        return
    urgent = overlay.layers.keys() & {result_layers.MEAN, result_layers.BAND}
    later = []
    for layer_data in list_layers(reject_joints(result, session.rejected)):
        if layer_data[1]["name"] in urgent:
            overlay.put(layer_data)
        else:
            later.append(partial(overlay.put, layer_data))
    session.in_turns("result", later)


def _adopt_starter(session: Session, earlier: Model | None, model: Model, name: str) -> None:
    if session.model is earlier:
        session.update(model=model, model_name=name, model_is_suggested=True)


def _list_bones(bones: Sequence[str | None], model: Model) -> list[str | None]:
    """The points' bones. They may have been placed under a model with others."""
    return [bone if bone in model.anatomy.bone_names else None for bone in bones]


def _measure(result: Result) -> Result:
    """Fill the result's cache of measures, off the GUI's thread."""
    assert result.measures is not None
    return result
