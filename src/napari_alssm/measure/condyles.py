"""The measures of a joint with two condyles, in the frame of the Osteoarthritis Initiative."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from napari_alssm.anatomy.definition import fixed_location
from napari_alssm.geometry.distance import inside_frame
from napari_alssm.geometry.outline import Side, Spacing
from napari_alssm.measure.kernels import trace_condyles
from napari_alssm.measure.reading import OVERLAP, Reading, to_pixels

STEP = 0.005
LOCATIONS = np.linspace(-0.05, 1.05, 221)
"""x from the medial epicondyle (0) to the lateral (1), with room for a plateau that reaches further."""

COMPARTMENTS = {"medial": (0.10, 0.35), "lateral": (0.65, 0.90)}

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

    def cover(self, compartment: str) -> np.ndarray:
        """(S, K): the share of each location's cell that is in a compartment and on the plateau."""
        start, stop = COMPARTMENTS[compartment]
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
        cut |= ~inside_frame(points, image_shape).all(axis=1)
    ends = uppers[:, [0, -1]] * profile.frames.conj()[:, None]
    width = np.abs(np.diff(profile.epicondyles.real))
    heights = (ends.imag - np.fmin.reduce(profile.roof, axis=1)[:, None]) / width
    inwards = np.abs(ends.real[:, :, None] - profile.epicondyles.real[:, None]).min(axis=2) / width
    early = (heights < 0.25) | ((inwards < 0.005) & (heights < 0.6))
    return cut | (early.any(axis=1) & (ends[:, 0] != ends[:, 1]))


def read_condyles(
    profile: Profile, measures: Iterable[str], cut_off: np.ndarray, sided: bool
) -> dict[str, Reading]:
    """The areas, minima and condylar width, and those of `measures` that are fixed locations."""
    widths = profile.roof - profile.floor
    samples = np.arange(len(widths))
    span = np.nan_to_num(np.abs(np.diff(profile.epicondyles.real))[:, 0], nan=np.nan, posinf=np.nan)
    unsided = np.full(len(widths), not sided)

    def read_width(index: np.ndarray, doubts: dict[str, np.ndarray]) -> Reading:
        before = np.floor(index).astype(int)
        floor, roof = (
            surface[samples, before] * (1 - index + before)
            + surface[samples, np.ceil(index).astype(int)] * (index - before)
            for surface in (profile.floor, profile.roof)
        )
        ends = profile.place(LOCATIONS[0] + STEP * index[:, None], np.column_stack([floor, roof]))
        return Reading(roof - floor, ends, doubts={OVERLAP: roof < floor, UNSIDED: unsided} | doubts)

    readings, area, overlap = {}, np.zeros(len(widths)), np.zeros(len(widths), bool)
    for compartment in COMPARTMENTS:
        cover = profile.cover(compartment)
        narrowest = read_width(np.where(cover > 0, widths, np.inf).argmin(axis=1), {})
        readings[f"jsw_min_{compartment}"] = narrowest
        area += np.where(cover > 0, widths * cover, 0).sum(axis=1) * STEP * span
        area[~cover.any(axis=1) | np.isnan(narrowest.values)] = np.nan
        overlap |= narrowest.values < 0
    between = np.column_stack([reading.ends.mean(axis=1) for reading in readings.values()])
    readings["area"] = Reading(area, between, 2, {OVERLAP: overlap})
    readings["area_normalised"] = Reading(area / span**2, between, 0, {OVERLAP: overlap, CUT_OFF: cut_off})
    level = profile.epicondyles.imag.mean(axis=1, keepdims=True)
    readings["condylar_width"] = Reading(span, profile.place(np.arange(2), level), 1, {CUT_OFF: cut_off})
    for measure in measures:
        if (x := fixed_location(measure)) is not None:
            index = np.full(len(widths), round((x - LOCATIONS[0]) / STEP, 6))
            beyond = (x < profile.edges[:, 0]) | (x > profile.edges[:, 1])
            readings[measure] = read_width(index, {CUT_OFF: cut_off, OFF_PLATEAU: beyond})
    return readings
