"""The measures of a joint with two condyles, in the frame of the Osteoarthritis Initiative."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_alssm.anatomy.definition import fixed_location
from napari_alssm.geometry.frame import frame_depth
from napari_alssm.geometry.outline import Side, Spacing
from napari_alssm.measure.kernels import find_narrowest, trace_condyles, trace_top
from napari_alssm.measure.reading import OVERLAP, Reading, to_pixels

STEP = 0.005
LOCATIONS = np.linspace(-0.05, 1.05, 221)
"""x from the medial epicondyle (0) to the lateral (1), with room for a plateau that reaches further."""

COMPARTMENTS = {"medial": (0.10, 0.35), "lateral": (0.65, 0.90)}
"""The spans of the area and of the articular distance."""
MINIMUM_SPANS = {"medial": (0.0, 0.30), "lateral": (0.70, 0.90)}
"""Where the least width is sought. Between them the plateau climbs the tibial spines, and bears no weight."""
FRAME_SLACK = 0.015
"""An epicondyle may lie this share of the width beyond the frame, which is the usual error in placing one."""
RIM_LOCATION = 0.2
"""Where on the medial plateau the OAI's rim distances fit the visible rim."""

UNSIDED, CUT_OFF, OFF_PLATEAU = "unsided", "out_of_frame", "off_plateau"


@dataclass(frozen=True, eq=False)
class Profile:
    """The two surfaces of S samples at each of `LOCATIONS`.

    Attributes
    ----------
    frames : (S,) complex array
        Unit vectors along the line that touches both condyles.
    epicondyles : (S, 2) complex array
        Medial and lateral, in that frame, as all the coordinates here.
    roof, floor : (S, K) arrays
        Heights of the upper and the lower surface.
    edges : (S, 2) array
        The plateau's medial and lateral edge, as locations.
    """

    frames: np.ndarray
    epicondyles: np.ndarray
    roof: np.ndarray
    floor: np.ndarray
    edges: np.ndarray

    def place(self, locations: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """The (S, n) points at these locations and heights, in the image's frame."""
        medial, lateral = self.epicondyles.real.T[..., None]
        return (medial + locations * (lateral - medial) + 1j * heights) * self.frames[:, None]

    @property
    def span(self) -> np.ndarray:
        """(S,): the distance between the epicondyles."""
        return np.nan_to_num(np.abs(np.diff(self.epicondyles.real))[:, 0], nan=np.nan, posinf=np.nan)

    def cover(self, start: float, stop: float) -> np.ndarray:
        """(S, K): the share of each location's cell that is between two locations and on the plateau."""
        start_at, stop_at = np.maximum(start, self.edges[:, :1]), np.minimum(stop, self.edges[:, 1:])
        cells = np.minimum(LOCATIONS + STEP / 2, stop_at) - np.maximum(LOCATIONS - STEP / 2, start_at)
        return np.where(cells > 0, cells / STEP, 0.0)


def trace_profile(uppers: np.ndarray, lowers: np.ndarray, appears_as: Side | None) -> Profile:
    """The profile between two stacks of curves. A right knee's medial side is on the right, femur up."""
    frames, epicondyles, roof, floor = trace_condyles(uppers, lowers, LOCATIONS[0], STEP, len(LOCATIONS))
    if appears_as != "left":
        epicondyles, roof, floor = epicondyles[:, ::-1], roof[:, ::-1], floor[:, ::-1]
    heights = floor / np.abs(np.diff(epicondyles.real))
    edges = np.column_stack([_find_corner(heights - LOCATIONS), _find_corner(heights + LOCATIONS)])
    return Profile(frames, epicondyles, roof, floor, edges)


def _find_corner(reach: np.ndarray) -> np.ndarray:
    """Where the surface falls away at 45°. A soft maximum, so that it moves smoothly with the outline."""
    reach = np.where(np.isfinite(reach), reach, -1e6)
    weights = np.exp(np.maximum((reach - reach.max(axis=1, keepdims=True)) / (STEP / 2), -40))
    return weights @ LOCATIONS / weights.sum(axis=1)


def find_cut_off(
    profile: Profile, uppers: np.ndarray, spacing: Spacing | None, image_shape: tuple[int, ...] | None
) -> np.ndarray:
    """Which samples miss an epicondyle: it is outside the image, or the outline ends before turning back."""
    cut = np.zeros(len(uppers), bool)
    if image_shape is not None:
        points = to_pixels(profile.epicondyles * profile.frames[:, None], spacing)
        cut |= ~(frame_depth(points, image_shape).min(axis=1) > -FRAME_SLACK * profile.span)
    ends = uppers[:, [0, -1]] * profile.frames.conj()[:, None]
    width = np.abs(np.diff(profile.epicondyles.real))
    heights = (ends.imag - np.fmin.reduce(profile.roof, axis=1)[:, None]) / width
    inwards = np.abs(ends.real[:, :, None] - profile.epicondyles.real[:, None]).min(axis=2) / width
    early = (heights < 0.25) | ((inwards < 0.005) & (heights < 0.6))
    return cut | (early.any(axis=1) & (ends[:, 0] != ends[:, 1]))


def find_least_width(profile: Profile, compartment: str) -> tuple[np.ndarray, np.ndarray]:
    """The shortest distance (S,) from floor to roof in a compartment, negative for overlap, and its ends."""
    samples, within = np.arange(len(profile.roof)), profile.cover(*MINIMUM_SPANS[compartment]) > 0
    roof, floor = (np.where(within, each, np.nan) for each in (profile.roof, profile.floor))
    low, high = find_narrowest(roof, floor, STEP * profile.span, within)
    heights = np.column_stack([floor[samples, low], roof[samples, high]])
    ends = profile.place(LOCATIONS[np.column_stack([low, high])], heights)
    return np.copysign(np.abs(ends[:, 1] - ends[:, 0]), heights[:, 1] - heights[:, 0]), ends


def _interpolate(surface: np.ndarray, x: float) -> np.ndarray:
    """An (S, K) surface's heights at one location."""
    index = round((x - LOCATIONS[0]) / STEP, 6)
    return surface[:, math.floor(index)] * (1 - index % 1) + surface[:, math.ceil(index)] * (index % 1)


def _close_overlap(widths: np.ndarray, ends: np.ndarray, doubts: dict[str, np.ndarray]) -> Reading:
    """Signed widths and their ends with bone on bone read as 0, as the OAI records it."""
    ends = np.where(widths[:, None] < 0, ends.mean(axis=1, keepdims=True), ends)
    return Reading(np.maximum(widths, 0), ends, doubts=doubts, overlap=np.maximum(-widths, 0))


def read_condyles(
    profile: Profile, measures: Iterable[str], cut_off: np.ndarray, sided: bool
) -> dict[str, Reading]:
    """The areas, minima and condylar width, and those of `measures` that are fixed locations."""
    widths, span = profile.roof - profile.floor, profile.span
    unsided = np.full(len(widths), not sided)

    def read_width(signed: np.ndarray, ends: np.ndarray, doubts: dict[str, np.ndarray]) -> Reading:
        return _close_overlap(signed, ends, {OVERLAP: signed < 0, UNSIDED: unsided} | doubts)

    readings, area, overlap = {}, np.zeros(len(widths)), np.zeros(len(widths), bool)
    for compartment, limits in COMPARTMENTS.items():
        readings[f"jsw_min_{compartment}"] = read_width(*find_least_width(profile, compartment), {})
        cover = profile.cover(*limits)
        area += np.where(cover > 0, widths * cover, 0).sum(axis=1) * STEP * span
        area[~cover.any(axis=1)] = np.nan
        overlap |= np.any((cover > 0) & (widths < 0), axis=1)
    between = np.column_stack([reading.ends.mean(axis=1) for reading in readings.values()])
    readings["area"] = Reading(area, between, 2, {OVERLAP: overlap})
    readings["area_normalised"] = Reading(area / span**2, between, 0, {OVERLAP: overlap, CUT_OFF: cut_off})
    level = profile.epicondyles.imag.mean(axis=1, keepdims=True)
    readings["condylar_width"] = Reading(span, profile.place(np.arange(2), level), 1, {CUT_OFF: cut_off})
    for measure in measures:
        if (x := fixed_location(measure)) is not None:
            floor, roof = _interpolate(profile.floor, x), _interpolate(profile.roof, x)
            ends = profile.place(np.array(x), np.column_stack([floor, roof]))
            beyond = (x < profile.edges[:, 0]) | (x > profile.edges[:, 1])
            readings[measure] = read_width(roof - floor, ends, {CUT_OFF: cut_off, OFF_PLATEAU: beyond})
    return readings


def read_rim_distance(profile: Profile, rims: np.ndarray, cut_off: np.ndarray, sided: bool) -> Reading:
    """The height of a stack of rims above the medial plateau's floor."""
    medial, lateral = profile.epicondyles.real.T
    rim = trace_top(rims * profile.frames.conj()[:, None], medial + RIM_LOCATION * (lateral - medial))
    floor = _interpolate(profile.floor, RIM_LOCATION)
    ends = profile.place(np.array(RIM_LOCATION), np.column_stack([floor, rim]))
    doubts = {CUT_OFF: cut_off, UNSIDED: np.full(len(rims), not sided)}
    return _close_overlap(rim - floor, ends, doubts)
