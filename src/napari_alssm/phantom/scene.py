"""A limb before it is imaged: bones and soft tissue in millimetres, as complex numbers x + i y, y up."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.interpolate import CubicSpline

from napari_alssm.geometry.outline import Outline, orient, resample
from napari_alssm.measure.reading import to_pixels, to_plane

CIRCLE = np.exp(2j * np.pi * np.arange(72) / 72)


@dataclass(frozen=True, eq=False)
class Streak:
    """A line of denser bone (or, with a negative gain, thinner) through control points; `width` is an sd."""

    points: Sequence[complex] | np.ndarray
    width: float
    gain: float


@dataclass(frozen=True, eq=False)
class Plateau:
    """A dished joint surface, seen edge on: a bright band whose crest is the margin, under a fainter rim.

    Attributes
    ----------
    margin : (N,) complex array
        The bone's closed outline, which runs along the crest.
    band : (N,) array
        The band's attenuation on the crest, at each point of the margin.
    width
        The band's sd, in millimetres.
    rim : (M,) complex array
        The open curve of the rim.
    """

    margin: np.ndarray
    band: np.ndarray
    width: float
    rim: np.ndarray


@dataclass(frozen=True, eq=False)
class SceneBone:
    """One bone, in a frame of its own whose y axis runs along the shaft.

    Attributes
    ----------
    curve : (N,) complex array
        The silhouette, closed.
    levels : (K, 5) array
        Rows of y, then the attenuation of the spongy bone, of the cortex and of the bright rim at the
        edge, and the cortex's thickness. Interpolated between rows.
    grain
        The size of the trabecular pattern and of the rim, in millimetres.
    origin, turn
        Point z of the bone lies at origin + turn z in the scene.
    plateau
        If there is one, its margin is the bone's outline. Otherwise the silhouette is.
    """

    name: str
    curve: np.ndarray
    levels: np.ndarray
    grain: float
    streaks: tuple[Streak, ...] = ()
    origin: complex = 0j
    turn: complex = 1 + 0j
    plateau: Plateau | None = None

    def place(self, points: np.ndarray) -> np.ndarray:
        """Points of the bone's frame, in the scene."""
        return self.origin + self.turn * points

    @property
    def placed(self) -> np.ndarray:
        """The silhouette in the scene."""
        return self.place(self.curve)

    @property
    def margin(self) -> np.ndarray:
        """The curve in the scene that widths are measured from."""
        return self.place(self.plateau.margin) if self.plateau else self.placed

    @property
    def outline(self) -> Outline:
        """The margin, as an outline whose pixels are millimetres."""
        return Outline(self.name, to_pixels(self.margin, None), True)

    def moved(self, shift: complex, angle: float = 0.0) -> "SceneBone":
        """The bone turned about its origin by an angle in radians, then shifted."""
        return replace(self, origin=self.origin + shift, turn=self.turn * np.exp(1j * angle))


@dataclass(frozen=True, eq=False)
class Scene:
    """A right limb, upright.

    Attributes
    ----------
    bones, clutter
        The bones that are labelled, and those that are only seen.
    soft_tissue
        The attenuation of the soft tissue at any points.
    field : (N,) complex array
        The image is the smallest that shows these points.
    """

    bones: Sequence[SceneBone]
    clutter: Sequence[SceneBone]
    soft_tissue: Callable[[np.ndarray], np.ndarray]
    field: np.ndarray


def draw_curve(controls: Sequence[complex] | np.ndarray, step: float, closed: bool = True) -> np.ndarray:
    """A cubic spline through control points, as points about `step` apart."""
    knots = np.r_[controls, controls[:1]] if closed else np.asarray(controls)
    along = np.r_[0, np.cumsum(np.abs(np.diff(knots)))]
    count = max(round(along[-1] / step), 8)
    spline = CubicSpline(along, to_pixels(knots, None), bc_type="periodic" if closed else "natural")
    points = resample(spline(np.linspace(0, along[-1], 4 * count, endpoint=not closed)), closed, count)
    return to_plane(orient(points) if closed else points, False, None)


def draw_pebble(
    name: str, centre: complex, radii: tuple[float, float], density: float, rng: np.random.Generator
) -> SceneBone:
    """A small rounded bone with no shaft."""
    angles = np.linspace(0, 2 * np.pi, 7, endpoint=False)
    controls = (radii[0] * np.cos(angles) + 1j * radii[1] * np.sin(angles)) * rng.uniform(0.92, 1.08, 7)
    levels = np.array([[0, density, 0, 0.15 * density, 1]])
    return SceneBone(
        name, draw_curve(controls, min(radii) / 20), levels, min(radii) ** 0.5 / 9, origin=centre
    )


def draw_wobble(rng: np.random.Generator, length: float) -> Callable[[np.ndarray], np.ndarray]:
    """A smooth random function of points, of unit variance, that changes over about `length`."""
    waves = (rng.normal(size=8) + 1j * rng.normal(size=8)) / length
    phases = rng.uniform(0, 2 * np.pi, 8)
    return lambda points: np.cos((points[..., None] * waves).real + phases).sum(axis=-1) / 2


def cylinder(offset: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
    """The path through a cylinder, as a share of its diameter, at an offset from its axis."""
    return np.sqrt(np.maximum(1 - (offset / radius) ** 2, 0))
