"""Every measure of an anatomy, on a stack of samples or on plain outlines."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

import numpy as np

from napari_alssm.anatomy.definition import RIM_DISTANCE, WIDTH_MEASURES, Anatomy, Joint, rim_name
from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline, Side, Spacing
from napari_alssm.measure.condyles import find_cut_off, read_condyles, read_rim_distance, trace_profile
from napari_alssm.measure.reading import Reading, to_plane
from napari_alssm.measure.widths import read_widths


def is_condylar(joint: Joint) -> bool:
    """Whether any of a joint's measures needs the frame of two condyles."""
    return not set(joint.measures) <= set(WIDTH_MEASURES)


def read_joints(
    anatomy: Anatomy,
    samples: Mapping[str, np.ndarray],
    closed: Mapping[str, bool],
    *,
    appears_as: Side | None = None,
    spacing: Spacing | None = None,
    image_shape: tuple[int, ...] | None = None,
) -> dict[tuple[str, str], Reading]:
    """A reading for each (joint, measure), in the anatomy's order, unless it lacks a bone or a rim."""
    curves = {
        name: to_plane(np.asarray(points), bool(closed[name]), spacing) for name, points in samples.items()
    }
    readings: dict[tuple[str, str], Reading] = {}
    for joint in anatomy.joints:
        if not curves.keys() >= set(joint.bones):
            continue
        uppers, lowers = (curves[name] for name in joint.bones)
        if (
            uppers.ndim != 2
            or lowers.ndim != 2
            or len(uppers) != len(lowers)
            or not uppers.size * lowers.size
        ):
            raise InputError(f"The bones of '{joint.name}' need equal numbers of samples, as (S, N, 2).")
        found = read_widths(uppers, lowers) if set(joint.measures) & set(WIDTH_MEASURES) else {}
        if is_condylar(joint):
            with np.errstate(invalid="ignore", divide="ignore"):
                profile = trace_profile(uppers, lowers, appears_as)
                cut_off = find_cut_off(profile, uppers, spacing, image_shape)
                found |= read_condyles(profile, joint.measures, cut_off, appears_as is not None)
                if (rims := curves.get(rim_name(joint.bones[1]))) is not None:
                    found[RIM_DISTANCE] = read_rim_distance(profile, rims, cut_off, appears_as is not None)
        readings |= {(joint.name, name): found[name] for name in joint.measures if name in found}
    return readings


def scale_reading(reading: Reading, spacing: Spacing | None) -> tuple[Reading, str]:
    """A reading with its values in millimetres if the spacing is known, else in pixels; and their unit."""
    length, unit = (1.0, "px") if spacing is None else (spacing[0], "mm")
    factor = length**reading.power
    scaled = replace(reading, values=reading.values * factor, overlap=reading.overlap * factor)
    return scaled, ("1", unit, f"{unit}²")[reading.power]


def measure_samples(
    anatomy: Anatomy,
    samples: Mapping[str, np.ndarray],
    closed: Mapping[str, bool],
    *,
    appears_as: Side | None = None,
    spacing: Spacing | None = None,
) -> dict[str, np.ndarray]:
    """Measure the joints on each of a stack of outline samples.

    Parameters
    ----------
    anatomy
        Says which joints and measures there are.
    samples
        For each bone, and each rim, (S, N, 2) points in (row, column) pixels.
    closed
        For each bone, whether its outline is closed.
    appears_as
        The side that the shape has as displayed, which says where medial is. None is read as right.
    spacing
        (row, column) millimetres a pixel.

    Returns
    -------
    dict
        (S,) values for each `"<joint>/<measure>"`, in mm if `spacing` is given, else in pixels. NaN where the
        bones do not face each other at the place measured.

    Examples
    --------
    >>> import napari_alssm as alssm
    >>> result = alssm.load_model("knee").fit("knee.png")
    >>> knee = result.instances[0]
    >>> samples = {bone.name: bone.samples for bone in knee.bones}
    >>> closed = {bone.name: bone.closed for bone in knee.bones}
    >>> values = alssm.measure_samples(result.anatomy, samples, closed, appears_as=knee.appears_as)
    >>> values["tibiofemoral/area"].shape
    (200,)
    """
    readings = read_joints(anatomy, samples, closed, appears_as=appears_as, spacing=spacing)
    return {"/".join(key): scale_reading(reading, spacing)[0].values for key, reading in readings.items()}


def measure_outlines(
    anatomy: Anatomy,
    outlines: Iterable[Outline],
    *,
    appears_as: Side | None = None,
    spacing: Spacing | None = None,
) -> dict[str, float]:
    """Measure the joints of one knee or finger from its outlines.

    Parameters
    ----------
    anatomy
        Says which joints and measures there are.
    outlines
        One for each bone, in (row, column) pixels. A joint that lacks a bone is left out.
    appears_as
        The side that the shape has as displayed. `right` has the medial side on the image's right when the
        femur is up. None is read as right.
    spacing
        (row, column) millimetres a pixel.

    Returns
    -------
    dict
        The value of each `"<joint>/<measure>"`, in mm if `spacing` is given, else in pixels.

    Examples
    --------
    >>> import napari_alssm as alssm
    >>> finger = alssm.simulate_finger(seed=1, gaps=1.5)
    >>> values = alssm.measure_outlines(finger.anatomy, finger.outlines, spacing=finger.image.spacing)
    >>> round(values["PIP/jsw"], 2)
    1.5
    """
    samples, closed = {}, {}
    for outline in outlines:
        if outline.name in samples:
            raise InputError(f"There are two outlines of '{outline.name}'; measure one instance at a time.")
        samples[outline.name], closed[outline.name] = outline.points[None], outline.closed
    values = measure_samples(anatomy, samples, closed, appears_as=appears_as, spacing=spacing)
    return {key: float(value[0]) for key, value in values.items()}
