"""Moving a knee's first outlines on to the margins that the OAI's readers trace, by the image alone.

The femur's margin is its steepest edge. The tibia's is the crest of the plateau's bright band. A lateral
plateau often shows two bands, so several rules trace it: their median is the label, and their spread its sd.
Lengths are millimetres of a knee of the usual width, since most images have no spacing.
"""

from dataclasses import dataclass, replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from napari_alssm.anatomy.definition import rim_name
from napari_alssm.geometry.outline import Outline, Side, arc_lengths, orient, resample
from napari_alssm.measure.condyles import LOCATIONS, Profile, trace_profile
from napari_alssm.measure.reading import to_pixels, to_plane

USUAL_WIDTH = 88.0
STEP = 0.1
DEPTHS = np.arange(-10, 6.01, STEP)[:, None]
"""Below a first outline."""
BLUR = 0.3
"""About a pixel of the coarser images, so that the sharper ones show the same crest."""
BAND_DEPTH = 0.7
"""The usual depth of a crest under the top of its band."""
DEEPEST = 3.5
"""Further under a first outline, a bright line is the scar of the growth plate."""
POINTS = 440

RIM_SPAN = (LOCATIONS > 0.12) & (LOCATIONS < 0.34)
RIM_RULES = [(0.1, 0.6), (0.1, 1.0), (0.2, 0.6), (0.2, 1.0), (0.15, 1.5)]
"""The faintest rise that counts, as a share of the plateau's, and the cost of passing one."""
MEDIAL_RULES = [(np.inf, 0.0), (np.inf, 0.05), (np.inf, 0.1), (4.0, 0.0), (4.0, 0.05)]
LATERAL_RULES = [(0.6, 0.0), (0.8, 0.1), (1.0, 0.0), (1.2, 0.0), (1.5, 0.0), (2.0, 0.1), (4.0, 0.0)]
"""The scale of the background that is taken off, and the cost of each millimetre from the usual depth.

A medial plateau is dished, and its floor is the brightest line. A lateral one is domed, and its surface is
the sharpest line, often above a broader and brighter one.
"""


def find_path(scores: np.ndarray, stiffness: float) -> np.ndarray:
    """The depth in each column of the smooth path with the highest sum of (depths, columns) scores."""
    jumps = np.arange(-6, 7)
    total, choices = scores[:, 0], []
    for column in scores.T[1:]:
        ways = sliding_window_view(np.pad(total, 6, constant_values=-np.inf), 13) - stiffness * jumps**2
        choices.append(jumps[ways.argmax(axis=1)])
        total = ways.max(axis=1) + column
    path = [total.argmax()]
    for choice in choices[::-1]:
        path.append(path[-1] + choice[path[-1]])
    return ndimage.gaussian_filter1d(DEPTHS[path[::-1], 0], 2)


@dataclass(frozen=True, eq=False)
class Joint:
    """A knee's pixels, bone bright, with the frame of its first outlines."""

    pixels: np.ndarray
    profile: Profile

    @property
    def millimetre(self) -> float:
        return float(self.profile.span[0]) / USUAL_WIDTH

    def place(self, locations: np.ndarray, heights: np.ndarray) -> np.ndarray:
        """The pixels at locations and heights in millimetres."""
        flat = (each.reshape(1, -1) for each in np.broadcast_arrays(locations, heights * self.millimetre))
        return to_pixels(self.profile.place(*flat), None).reshape(*heights.shape, 2)

    def locate(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The inverse of `place`."""
        turned = to_plane(points, False, None) / self.profile.frames[0]
        medial, lateral = self.profile.epicondyles[0].real
        return (turned.real - medial) / (lateral - medial), turned.imag / self.millimetre

    def fill(self, surface: np.ndarray) -> np.ndarray:
        """A surface's heights in millimetres, carried on beyond its ends."""
        known = np.isfinite(surface[0])
        return np.interp(LOCATIONS, LOCATIONS[known], surface[0, known]) / self.millimetre

    def flatten(self, heights: np.ndarray) -> np.ndarray:
        """The (depths, locations) grey levels about a surface."""
        where = self.place(LOCATIONS, heights - DEPTHS)
        low = np.maximum(where.min(axis=(0, 1)).astype(int) - 8, 0)
        part = self.pixels[tuple(map(slice, low, where.max(axis=(0, 1)).astype(int) + 8))]
        part = ndimage.gaussian_filter(part.astype(float), max(0.15 * self.millimetre - 0.5, 0))
        return ndimage.map_coordinates(part, np.moveaxis(where - low, -1, 0), mode="nearest")


def _trace_roof(joint: Joint) -> np.ndarray:
    """How far the femur's steepest edge lies below its first outline."""
    falls = -ndimage.gaussian_filter(joint.flatten(joint.fill(joint.profile.roof)), 2, order=(1, 0))
    near = np.abs(DEPTHS) < 0.8
    return find_path(falls / np.median((falls * near).max(axis=0)) - 9 * ~near, 0.03)


def _trace_crests(
    grey: np.ndarray, top: np.ndarray, bottom: np.ndarray | float, rules: list[tuple[float, float]]
) -> np.ndarray:
    """The depth of the band's crest between two depths, by each rule."""
    crests, smooth = [], ndimage.gaussian_filter(grey, (BLUR / STEP, 2))
    for scale, cost in rules:
        ridges = smooth - (ndimage.gaussian_filter(grey, (scale / STEP, 2)) if scale < np.inf else 0)
        ridges /= np.median(np.ptp(ridges[np.abs(DEPTHS[:, 0] - 1.25) < 1.75], axis=0))
        outside = (top > DEPTHS) | (bottom < DEPTHS)
        crests.append(find_path(ridges - cost * np.abs(DEPTHS - BAND_DEPTH) - 2 * outside, 0.015))
    return np.array(crests)


def _trace_lateral(grey: np.ndarray, roof: np.ndarray) -> np.ndarray:
    """The sharpest line by each rule, moved on to the crest of its band, which lies a little deeper."""
    lines = _trace_crests(grey, np.clip(roof + 1, -7, 0), DEEPEST, LATERAL_RULES)
    line = np.median(lines, axis=0)
    return lines - line + _trace_crests(grey, line - 0.4, line + 0.4, [(3.0, 0.0)])


def _fit_rims(grey: np.ndarray, roof: np.ndarray, crest: np.ndarray, level: np.ndarray) -> np.ndarray:
    """The depth of the medial rim below `level`, by each rule: the parabola along the first faint edge.

    The rim may pass behind the femur, whose own edge hides it for a little way.
    """
    rises = ndimage.gaussian_filter(grey, (2.5, 2), order=(1, 0))
    rises /= np.median(rises[np.abs(DEPTHS[:, 0]) < 1.5, 40:180].max(axis=0))
    rises, roof, crest, level = (each[..., RIM_SPAN] for each in (rises, roof, crest, level))
    middle = len(level) // 2
    across = (LOCATIONS[RIM_SPAN] - LOCATIONS[RIM_SPAN][middle]) * USUAL_WIDTH
    terms = np.meshgrid(np.arange(0.4, 10, STEP), np.arange(-0.1, 0.36, 0.03), np.linspace(-0.012, 0.008, 6))
    depths = level - (level - crest)[middle] - np.stack(terms, axis=-1).reshape(-1, 3) @ across ** np.c_[:3]
    rows = np.clip(np.rint((depths - DEPTHS[0]) / STEP).astype(int), 0, len(DEPTHS) - 1)
    clear = np.abs(DEPTHS - roof) > 0.65
    total, count = (
        ndimage.gaussian_filter1d(each, 1 / STEP, axis=0) for each in (rises * clear, 1.0 * clear)
    )
    passed = np.cumsum(np.tanh(rises / 0.15) * clear * (roof < DEPTHS), axis=0) * STEP
    passed, rims = ndimage.shift(passed, (6, 0), order=0), []
    for faintest, cost in RIM_RULES:
        edges = np.where(clear, np.tanh((rises - np.maximum(total / count, 0)) / faintest), 0.3)
        scores = np.where(crest - STEP < DEPTHS, -0.5, edges - cost * passed)
        rims.append(depths[scores[rows, np.arange(len(across))].mean(axis=1).argmax()])
    return np.minimum(rims, crest)


def _measure_contact(grey: np.ndarray, roof: np.ndarray) -> np.ndarray:
    """1 where the first outlines nearly meet and no dark line parts them, and 0 at an open joint."""
    smooth = ndimage.gaussian_filter(grey, (1, 4))
    darkest = np.where((roof - 0.5 < DEPTHS) & (np.maximum(roof, 0) + 0.2 > DEPTHS), smooth, np.inf).min(
        axis=0
    )
    femur = np.where(np.abs(DEPTHS - np.maximum(roof, -9) + 0.9) < 0.4, smooth, -np.inf).max(axis=0)
    dip = (femur - darkest) / np.ptp(np.percentile(smooth[:, 30:190], [2, 98]))
    contact = np.interp(dip, [0.03, 0.1], [1, 0]) * np.interp(-roof, [1.0, 1.6], [1, 0])
    return ndimage.gaussian_filter1d(contact, 3)


def _lower(joint: Joint, outline: Outline, surface: np.ndarray, drops: np.ndarray, sd: np.ndarray) -> Outline:
    """The outline with its points on a surface dropped, and those on the walls beside it drawn along."""
    points = resample(orient(outline.points), False, POINTS)
    locations, heights = joint.locate(points)
    slope = np.abs(np.gradient(heights) / (np.gradient(locations) * USUAL_WIDTH + 1e-9))
    on = np.flatnonzero((np.abs(heights - np.interp(locations, LOCATIONS, surface)) < 0.5) & (slope < 1))
    on = on[np.abs(heights[on] - np.median(heights[on])) < 15]
    along = arc_lengths(points, False) / joint.millimetre
    held = np.clip(np.arange(POINTS), on[0], on[-1])
    fade = np.exp(-(((along - along[held]) / 5) ** 2))
    drop, spread = (fade * np.interp(locations[held], LOCATIONS, each) for each in (drops, sd))
    return replace(outline, points=joint.place(locations, heights - drop), sd=spread * joint.millimetre)


def move_to_margins(pixels: np.ndarray, femur: Outline, tibia: Outline, side: Side) -> tuple[Outline, ...]:
    """The femur, the tibia and the medial plateau's rim, in square pixels of either polarity."""
    profile = trace_profile(*(to_plane(each.points[None], False, None) for each in (femur, tibia)), side)
    joint = Joint(pixels, profile)
    roof, floor = joint.fill(profile.roof), joint.fill(profile.floor)
    across = joint.flatten(roof)[:, 40:180].mean(axis=1)
    if np.subtract(*np.interp([-0.6, 0.6], DEPTHS[:, 0], across)) < 0:
        joint = Joint(-pixels.astype(float), profile)
    roof_drops = _trace_roof(joint)
    level = ndimage.gaussian_filter1d(floor, 3)
    grey, ceiling = joint.flatten(level), level - roof + roof_drops
    medial = _trace_crests(grey, np.maximum(ceiling, -0.5), DEEPEST, MEDIAL_RULES)
    lateral = _trace_lateral(grey, ceiling)
    rims = _fit_rims(grey, ceiling, np.median(medial, axis=0), level)
    crest, sd = (
        np.where(LOCATIONS < 0.5, *(f(each, axis=0) for each in (medial, lateral)))
        for f in (np.median, np.std)
    )
    crest += (ceiling - crest) * _measure_contact(grey, ceiling)

    # The spines have no band, and at the plateau's edges it thins out.
    bearing = np.interp(LOCATIONS, [0.35, 0.42, 0.59, 0.66], [1, 0, 0, 1])
    inwards = np.minimum(LOCATIONS - profile.edges[0, 0], profile.edges[0, 1] - LOCATIONS)
    reach = np.interp(inwards, [0, 0.06], [BAND_DEPTH, 5])
    drops = bearing * np.clip(crest + floor - level, -reach, reach)
    rim = joint.place(LOCATIONS[RIM_SPAN], level[RIM_SPAN] - np.median(rims, axis=0))
    return (
        _lower(joint, femur, roof, roof_drops, 0 * sd),
        _lower(joint, tibia, floor, drops, bearing * sd),
        replace(tibia, name=rim_name(tibia.name), points=rim, sd=rims.std(axis=0) * joint.millimetre),
    )
