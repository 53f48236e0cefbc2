"""The attenuation that one bone adds to each pixel.

Every term is level where it meets the silhouette, so the edge is a step that lies on the exact outline.
A plateau's band is symmetric about its margin, so that its crest lies on the exact outline.
"""

from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageDraw
from scipy import ndimage

from napari_alssm.geometry.distance import find_nearest
from napari_alssm.geometry.outline import orient
from napari_alssm.geometry.similarity import to_points
from napari_alssm.phantom.scene import Plateau, SceneBone, draw_curve

ROUNDING = 16
"""A bone reaches its full thickness this many grains from its edge."""


@dataclass(frozen=True)
class Projection:
    """How the scene falls on the pixels: mirrored, turned, then scaled. `corner` is pixel (0, 0)."""

    spacing: float
    turn: complex
    mirrored: bool
    corner: complex = 0j

    def to_pixels(self, points: np.ndarray) -> np.ndarray:
        """Scene points (...) as (..., 2) pixels."""
        seen = ((-points.conj() if self.mirrored else points) * self.turn - self.corner) / self.spacing
        return np.stack([-seen.imag, seen.real], axis=-1)

    def to_scene(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """The scene points under pixels."""
        points = ((columns - 1j * rows) * self.spacing + self.corner) * self.turn.conjugate()
        return -points.conj() if self.mirrored else points


def add_bone(
    attenuation: np.ndarray, bone: SceneBone, projection: Projection, texture: float, rng: np.random.Generator
) -> None:
    """Add a bone to an image of attenuations, in place. Where bones overlap, theirs add up."""
    curve = orient(projection.to_pixels(bone.placed))
    reach = ROUNDING * bone.grain / projection.spacing + 4
    start = np.maximum(curve.min(axis=0) - 4, -reach).astype(int)
    stop = np.minimum(curve.max(axis=0) + 5, np.add(attenuation.shape, reach)).astype(int)
    if np.any(stop <= np.maximum(start, 0)) or np.any(start >= attenuation.shape):
        return
    depths = _measure_depths(curve - start, tuple(stop - start))
    seen = tuple(slice(max(-low, 0), size - low) for low, size in zip(start, attenuation.shape, strict=True))
    inside = depths[seen] > -0.5
    rows, columns = (index + max(low, 0) for index, low in zip(np.nonzero(inside), start, strict=True))
    cover = np.minimum(depths[seen][inside] + 0.5, 1)
    depth = np.maximum(depths[seen][inside], 0) * projection.spacing
    local = (projection.to_scene(rows, columns) - bone.origin) / bone.turn
    spongy, cortex, rim, thickness = (np.interp(local.imag, bone.levels[:, 0], v) for v in bone.levels.T[1:])

    body = 0.66 + 0.34 * _ease(depth / (ROUNDING * bone.grain))
    pattern = _paint_inside(bone, local, projection.spacing, texture, rng) * _ease(depth / (5 * bone.grain))
    shell = 0.7 + 0.3 * _ease(depth / thickness) - 0.74 * _ease((depth / thickness - 0.75) / 0.9)
    edge = 1 - _ease((depth / bone.grain - 1.5) / 5)
    band, porous = _paint_band(bone.plateau, local) if bone.plateau else (0.0, 1.0)
    attenuation[rows, columns] += cover * (
        spongy * (body + porous * pattern) + cortex * shell + rim * edge + band
    )


def _paint_band(plateau: Plateau, local: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The band's attenuation at points of the bone's frame, and how much of the trabeculae it leaves.

    The band is compact bone, so they fade out towards it.
    """
    near = local.imag > plateau.margin.imag[plateau.band > 0].min() - 4 * plateau.width
    nearest = find_nearest(to_points(local[near]), to_points(plateau.margin), True)
    band, porous, away = np.zeros(len(local)), np.ones(len(local)), np.abs(nearest.distance) / plateau.width
    crest = np.interp(nearest.position, np.arange(len(plateau.band)), plateau.band)
    band[near] = crest * np.exp(-0.5 * away**2)
    porous[near] -= _ease(2 * crest / plateau.band.max()) * (1 - _ease((away - 1.5) / 2.5))
    return band, porous


def _ease(x: np.ndarray) -> np.ndarray:
    """From 0 at x ≤ 0 to 1 at x ≥ 1, level at both ends."""
    x = np.clip(x, 0, 1)
    return x * x * (3 - 2 * x)


def _measure_depths(curve: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Each pixel's distance inside a closed curve: exact near it, to the nearest pixel further in."""
    canvas = Image.new("1", (shape[1], shape[0]))
    ImageDraw.Draw(canvas).polygon(np.round(curve[:, ::-1]).ravel().tolist(), fill=1)
    inside = np.array(canvas)
    band = ndimage.maximum_filter(inside, 5) != ndimage.minimum_filter(inside, 5)
    exact = -find_nearest(np.argwhere(band).astype(float), curve, True).distance
    inside[band] = exact > 0
    depths = ndimage.distance_transform_edt(inside) - 0.5
    depths[band] = exact
    return depths


def _paint_inside(
    bone: SceneBone, local: np.ndarray, spacing: float, texture: float, rng: np.random.Generator
) -> np.ndarray:
    """Trabeculae and streaks at points of the bone's frame, as a share of the spongy bone's attenuation."""
    pitch = bone.grain
    corner = complex(bone.curve.real.min(), bone.curve.imag.min())
    shape = (int(np.ptp(bone.curve.imag) / pitch) + 2, int(np.ptp(bone.curve.real) / pitch) + 2)
    white = rng.standard_normal((2, *shape), np.float32)
    along, across = ndimage.gaussian_filter(white[0], (3.2, 0.75)), ndimage.gaussian_filter(white[1], 0.9)
    mesh = np.tanh(along / along.std() + 0.9 * across / across.std())
    mottle = ndimage.uniform_filter(along, 9)
    paint = texture * (mesh - 0.7 * ndimage.uniform_filter(mesh, 7) + 0.22 * mottle / mottle.std())
    for streak in bone.streaks:
        line = (draw_curve(streak.points, streak.width, closed=False) - corner) / pitch
        weights = streak.gain * np.sin(np.linspace(0.15, np.pi - 0.15, len(line))) * abs(line[1] - line[0])
        sd = streak.width / pitch
        ys, xs = (
            np.exp(-0.5 * ((np.arange(size)[:, None] - centres) / sd) ** 2)
            for size, centres in zip(shape, (line.imag, line.real), strict=True)
        )
        paint += (ys * weights) @ xs.T / (np.sqrt(2 * np.pi) * sd)
    if spacing > pitch:
        paint = ndimage.gaussian_filter(paint, 0.3 * spacing / pitch)
    at = (local - corner) / pitch
    return ndimage.map_coordinates(paint, [at.imag, at.real], order=1, mode="nearest")
