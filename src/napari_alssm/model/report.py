"""From the fits on an image to its result: calibrated, named and flagged."""

from collections.abc import Sequence
from dataclasses import replace

from napari_alssm.anatomy.definition import Anatomy, rim_name
from napari_alssm.fitting.calibration import Calibration, VarianceFactors
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.fitting.linearised import pack_posterior
from napari_alssm.fitting.rims import draw_rims
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.model.corrections import METHOD
from napari_alssm.model.instances import list_missing_fingers, name_instances
from napari_alssm.priors.template import Template
from napari_alssm.quality.flags import Flag
from napari_alssm.result import BonePosterior, Result


def flag_not_found(anatomy: Anatomy, image: Radiograph) -> Flag:
    """The flag of an image on which there is no instance."""
    details = {"bones": ", ".join(anatomy.bone_names), "image": image.name or "the image"}
    return Flag("not_found", "failed", "film", details)


def _place_rims(
    fit: InstanceFit, anatomy: Anatomy, template: Template, calibration: Calibration
) -> tuple[BonePosterior, ...]:
    """The rims in the image. They are the default fit's, whichever method drew the bones."""
    if fit.rims is None:
        return ()
    widen = calibration.widen(fit.detection, METHOD)
    return fit.rims.to_bones(fit.detection.view, template, list(map(rim_name, anatomy.bone_names)), widen)


def add_instances(
    result: Result,
    image: Radiograph,
    fits: Sequence[InstanceFit],
    template: Template,
    calibration: Calibration,
    whole: bool,
) -> Result:
    """An empty `result` with an instance for each fit; the work of `Model.report`."""
    anatomy, names = result.anatomy, result.anatomy.bone_names
    if not fits:
        return replace(result, flags=(flag_not_found(anatomy, image),))
    factors = calibration.variance_factors.get(result.method, VarianceFactors())
    detections, instances = [each.detection for each in fits], []
    named = name_instances(image, anatomy, detections, template.knows_side)
    for fit, detection, instance in zip(fits, detections, named, strict=True):
        flags = calibration.flag_fit(detection, fit.draws, template, anatomy)
        draws, widen = fit.reported or fit.draws, calibration.widen(detection, result.method)
        instance = replace(
            instance,
            bones=draws.to_bones(detection.view, template, names, widen),
            flags=(*flags, *instance.flags, *fit.flags),
            out_of_frame=tuple(names[bone] for bone in detection.out_of_view),
            posterior=pack_posterior(fit, calibration.allow_for_noise(detection)),
            rims=_place_rims(fit, anatomy, template, calibration),
            widest_sd=calibration.widest_sd and calibration.widest_sd * detection.view.scale,
        )
        instances.append(draw_rims(instance, image.spacing, fit.seed))
    missing = list_missing_fingers(detections, named) if whole else []
    return replace(result, instances=(*instances, *missing), interval_scales=factors.measures)
