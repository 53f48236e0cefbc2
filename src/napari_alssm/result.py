"""What every method returns: outline samples, a status, and the measurements they imply."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import NormalDist
from typing import TYPE_CHECKING, Any

import numpy as np

from napari_alssm import __version__
from napari_alssm.geometry.outline import Outline, Side, Spacing, Status, pixel_aspect
from napari_alssm.quality.flags import Flag, Flagged, tabulate_flags

if TYPE_CHECKING:
    import pandas as pd

    from napari_alssm.anatomy.definition import Anatomy

COLUMNS = (
    "image", "instance", "joint", "measure", "value", "sd", "lower", "upper", "unit",
    "spacing_source", "side_source", "status", "message", "method", "model", "version", "flag_codes",
)  # fmt: skip

INTERVAL_SDS = NormalDist().inv_cdf(0.95)
"""A 90% interval reaches this many standard deviations to each side."""
_POWERS = {"px": 1, "mm": 1, "px²": 2, "mm²": 2}


@dataclass(frozen=True, eq=False)
class BonePosterior:
    """One bone's posterior, in (row, column) pixels of the radiograph.

    `mean` and `map` are (N, 2), `samples` is (S, N, 2) with point i of each sample matching point i of the
    mean, and `sd` is (N,), along the normal, in pixels of the row spacing. Sample s of one bone goes with
    sample s of the others.
    """

    name: str
    closed: bool
    mean: np.ndarray
    map: np.ndarray
    samples: np.ndarray
    sd: np.ndarray


@dataclass(frozen=True, eq=False)
class Instance(Flagged):
    """One knee or one finger. One that is missing or replaced has no bones, and the status `failed`.

    Attributes
    ----------
    side, side_source
        The patient's side, and where that came from: `cases.csv`, `header`, `convention` or `none`.
    appears_as
        The side that the shape has under the usual display convention (a right knee has its medial side on
        the image's right). Medial and lateral follow it. None if the model cannot tell.
    inverted
        Whether the image was found to be bone-dark, and was inverted.
    rims
        The open curve of each joint surface's rim that a measure needs, named `<bone>_rim`.
    widest_sd
        A width whose sd is larger, in pixels of the row spacing, needs review.
    plausible_spacing
        The row spacings, in mm, between which its bones have a possible size.
    out_of_frame
        The bones that are absent because the image ends.
    anchors, anchor_bones
        (N, 2) points that the user placed on the true edge, and the bone of each, if they named one.
    posterior
        The arrays from which the model conditions this instance on anchors, without the image.
    measures
        Those that were stored with it. If None, the result works them out from the bones' samples.
    """

    name: str
    bones: tuple[BonePosterior, ...]
    flags: tuple[Flag, ...] = ()
    side: Side | None = None
    side_source: str = "none"
    appears_as: Side | None = None
    inverted: bool = False
    rims: tuple[BonePosterior, ...] = ()
    out_of_frame: tuple[str, ...] = ()
    anchors: np.ndarray = field(default_factory=lambda: np.empty((0, 2)))
    anchor_bones: tuple[str | None, ...] = ()
    posterior: Mapping[str, np.ndarray] = field(default_factory=dict, repr=False)
    measures: tuple[Measure, ...] | None = field(default=None, repr=False)
    widest_sd: float | None = None
    plausible_spacing: tuple[float, float] | None = None

    def at_spacing(self, spacing: Spacing | None) -> Instance:
        """The instance and its measures, flagged if a spacing makes its bones impossibly large or small."""
        least, most = self.plausible_spacing or (0, np.inf)
        details = {"spacing": spacing and spacing[0], "least": least, "most": most}
        added = (Flag("implausible_size", "review", "film", details),) * bool(
            spacing and not least <= spacing[0] <= most
        )

        def renew(flags: tuple[Flag, ...]) -> tuple[Flag, ...]:
            return (*added, *(flag for flag in flags if flag.code != "implausible_size"))

        measures = self.measures and tuple(replace(each, flags=renew(each.flags)) for each in self.measures)
        return replace(self, flags=renew(self.flags), measures=measures)


@dataclass(frozen=True, eq=False)
class Measure(Flagged):
    """One measure of one joint, with its uncertainty.

    Attributes
    ----------
    value
        Measured on the mean outlines; NaN if `status` is `failed`.
    sd
        The calibrated standard deviation.
    samples : (S,) array
        The measure on each outline sample that has it, centred on `value` and spread to `sd`.
    segment : (2, 2) array
        The ends of a line that shows where it was measured, in (row, column) pixels.
    flags
        Those of its instance that concern its joint, and then its own.
    """

    instance: str
    joint: str
    measure: str
    value: float = np.nan
    sd: float = np.nan
    unit: str = ""
    samples: np.ndarray = field(default_factory=lambda: np.empty(0), repr=False)
    segment: np.ndarray = field(default_factory=lambda: np.full((2, 2), np.nan), repr=False)
    side_source: str = "none"
    flags: tuple[Flag, ...] = ()

    @property
    def lower(self) -> float:
        """The lower end of the 90% interval."""
        return self.value - INTERVAL_SDS * self.sd

    @property
    def upper(self) -> float:
        """The upper end of the 90% interval."""
        return self.value + INTERVAL_SDS * self.sd


@dataclass(frozen=True, eq=False)
class Result(Flagged):
    """Everything found in one radiograph. With no instance it has failed, and its `flags` say why.

    Attributes
    ----------
    image
        The radiograph's name.
    anatomy
        The model's bones, joints and measures.
    instances
        Each knee or finger, with its bones and flags.
    spacing, spacing_source
        (row, column) millimetres a pixel, or None, and what they mean.
    method, model, version
        The method, such as `fit/default`, the model's identifier, and the release that made the result.
    flags
        The doubts about the whole image.
    interval_scales
        For each `"<joint>/<measure>"`, the factor, learned on held-out cases, that turns the samples'
        standard deviation into the measure's. A missing key means 1.
    image_shape
        (rows, columns), which lets a measure notice that a landmark is outside the image.
    uncorrected
        The result that a correction started from. It is not stored.

    Examples
    --------
    >>> import napari_alssm as alssm
    >>> result = alssm.read_result("results/visit0.outlines.json")
    >>> result.status, [instance.name for instance in result.instances]
    ('ok', ['right'])
    """

    image: str
    anatomy: Anatomy
    instances: tuple[Instance, ...]
    spacing: Spacing | None = None
    spacing_source: str = "none"
    method: str = ""
    model: str = ""
    flags: tuple[Flag, ...] = ()
    interval_scales: Mapping[str, float] = field(default_factory=dict)
    image_shape: tuple[int, ...] | None = None
    version: str = __version__
    uncorrected: Result | None = field(default=None, repr=False)

    @property
    def status(self) -> Status:
        """The outlines' status; a measurement can be doubtful under good outlines."""
        if not self.instances:
            return "failed"
        return "ok" if all(instance.status == "ok" for instance in self.instances) else "review"

    @property
    def outlines(self) -> list[Outline]:
        """The mean outline of every bone."""
        return [
            Outline(
                bone.name, bone.mean, bone.closed, instance.name, instance.status, instance.message, bone.sd
            )
            for instance in self.instances
            for bone in instance.bones
        ]

    @property
    def anchors(self) -> np.ndarray:
        """The (N, 2) points that corrected it."""
        return np.vstack([np.empty((0, 2)), *(instance.anchors for instance in self.instances)])

    @property
    def anchor_bones(self) -> tuple[str | None, ...]:
        """The bone that each of those points was said to lie on."""
        return tuple(bone for instance in self.instances for bone in instance.anchor_bones)

    @cached_property
    def measures(self) -> list[Measure]:
        """Every measure of every instance, in the anatomy's order."""
        return [each for instance in self.instances for each in instance.measures or self._measure(instance)]

    @property
    def measurements(self) -> pd.DataFrame:
        """A row for each measure, with `COLUMNS`; a failed result is one row with no value."""
        import pandas as pd

        measures = self.measures or [Measure("", "", "", flags=self.flags)]
        return pd.DataFrame(map(self.tabulate, measures), columns=list(COLUMNS))

    def tabulate(self, measure: Measure) -> dict[str, Any]:
        """One measure's row, with `COLUMNS`."""
        row = {
            name: getattr(self, name) for name in ("image", "spacing_source", "method", "model", "version")
        }
        own = ("instance", "joint", "measure", "value", "sd", "lower", "upper", "unit", "side_source")
        return row | {name: getattr(measure, name) for name in own} | tabulate_flags(measure.flags)

    def split(self) -> dict[str, Result]:
        """A result for each instance, by its name, that holds its measures as they now are."""
        parts = {}
        for instance in self.instances:
            own = tuple(each for each in self.measures if each.instance == instance.name)
            parts[instance.name] = replace(
                self, instances=(replace(instance, measures=own),), uncorrected=None
            )
        return parts

    def rescale(self, spacing: Spacing | None, source: str) -> Result:
        """The result at another spacing. Pixels of another shape need a new fit, so then nothing changes."""
        same = (spacing, source) == (self.spacing, self.spacing_source)
        if same or not np.allclose(pixel_aspect(spacing), pixel_aspect(self.spacing)):
            return self
        length, unit = (1.0, "px") if spacing is None else (spacing[0], "mm")
        ratio = length / (self.spacing or (1.0,))[0]

        def convert(measure: Measure) -> Measure:
            if measure.unit not in _POWERS:
                return measure
            factor = ratio ** _POWERS[measure.unit]
            scaled = {key: getattr(measure, key) * factor for key in ("value", "sd", "samples")}
            return replace(measure, unit=unit + measure.unit[2:], **scaled)

        instances = tuple(
            replace(each, measures=each.measures and tuple(map(convert, each.measures))).at_spacing(spacing)
            for each in self.instances
        )
        return replace(self, instances=instances, spacing=spacing, spacing_source=source, uncorrected=None)

    def _measure(self, instance: Instance) -> list[Measure]:
        # Imported here because numba is slow to import, and reading a result needs none of it.
        from napari_alssm.measure.joints import read_joints, scale_reading
        from napari_alssm.measure.reading import to_pixels

        curves, anatomy = (*instance.bones, *instance.rims), self.anatomy.for_instance(instance.name)
        if not instance.bones and any(flag.code == "implant" for flag in instance.flags):
            blank = Measure(instance.name, "", "", side_source=instance.side_source, flags=instance.flags)
            return [replace(blank, joint=joint.name) for joint in anatomy.joints]
        widest_sd = (instance.widest_sd or np.inf) * (self.spacing or (1.0,))[0]
        readings = read_joints(
            anatomy,
            {bone.name: np.concatenate([bone.mean[None], bone.samples]) for bone in curves},
            {bone.name: bone.closed for bone in curves},
            appears_as=instance.appears_as,
            spacing=self.spacing,
            image_shape=self.image_shape,
        )
        measures, outlined = [], {bone.name for bone in instance.bones}
        wanted = [(joint, name) for joint in anatomy.joints for name in joint.measures]
        for joint, name in wanted:
            blank = Measure(instance.name, joint.name, name, side_source=instance.side_source)
            if (reading := readings.get((joint.name, name))) is None:
                if missing := set(joint.bones) - outlined:  # else it needs a rim, and none was traced
                    measures.append(replace(blank, flags=_flag_missing(instance, missing)))
                continue
            reading, unit = scale_reading(reading, self.spacing)
            value, scale = float(reading.values[0]), self.interval_scales.get(f"{joint.name}/{name}", 1.0)
            sd, samples = _spread(value, reading.signed[1:], scale)
            flags = [flag for flag in instance.flags if flag.joint in ("", joint.name)]
            codes = [code for code, applies in reading.doubts.items() if applies[0]]
            flags += _flag_value(
                value, sd, codes + ["imprecise"] * (name.startswith("jsw") and bool(sd > widest_sd))
            )
            found = {"unit": unit, "samples": samples, "segment": to_pixels(reading.ends[0], self.spacing)}
            measures.append(replace(blank, value=value, sd=sd, flags=tuple(flags), **found))  # type: ignore[arg-type]
        nothing = (*instance.flags, Flag("no_measure", "note", "value"))
        return measures or [Measure(instance.name, "", "", side_source=instance.side_source, flags=nothing)]


def _flag_missing(instance: Instance, bones: set[str]) -> tuple[Flag, ...]:
    """The flags of a joint that lacks some bones."""
    details = {"bones": " and ".join(sorted(bones))}
    if not instance.bones:
        return instance.flags
    if bones <= set(instance.out_of_frame):
        return (Flag("out_of_frame", "failed", "film", details),)
    return (Flag("not_found", "failed", "value", details),)


def _flag_value(value: float, sd: float, codes: list[str]) -> list[Flag]:
    if not np.isfinite(value):
        return [Flag("not_facing", "failed", "value")]
    return [Flag(code, "review", "value") for code in codes + ["no_interval"] * (not np.isfinite(sd))]


def _spread(value: float, samples: np.ndarray, scale: float) -> tuple[float, np.ndarray]:
    """The calibrated sd, and the samples moved to have it. A noisy outline's minimum is biased low."""
    samples = samples[np.isfinite(samples)]
    if len(samples) < 2 or not np.isfinite(value):
        return np.nan, np.empty(0)
    deviations = scale * (samples - samples.mean())
    return float(np.sqrt(deviations @ deviations / (len(samples) - 1))), value + deviations
