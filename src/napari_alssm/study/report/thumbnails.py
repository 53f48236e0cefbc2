"""Small overlays, cropped to the joints because films carry burned-in names."""

import io
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely
from PIL import Image, ImageDraw
from scipy.spatial.distance import cdist

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.geometry.outline import Outline, pixel_aspect, resample
from napari_alssm.io.radiograph import Radiograph

TILE = 192
"""The side of one joint's picture, in its own pixels."""
COLUMNS = 3
"""A finger to a row. Several rows have smaller tiles."""
COLOURS = ("#35d0ff", "#ffb000")
LABEL_COLOUR = "#ff4fd8"
_OVERSAMPLING = 2


def draw_thumbnail(
    image: Radiograph,
    outlines: Sequence[Outline],
    anatomy: Anatomy,
    labels: Sequence[Outline] = (),
    tile: int = TILE,
) -> bytes:
    """A WebP of tiles, one for each joint; empty if nothing is outlined.

    With `labels`, those are drawn too, and one tile shows the whole bones with nothing around them.
    """
    aspect = pixel_aspect(image.spacing)
    outlines = [each for each in outlines if len(each.points) > 1]
    if labels:
        regions = [np.vstack([outline.points for outline in labels]) * aspect]
    else:
        regions = _find_joints(outlines, anatomy, aspect)
    if not regions:
        return b""
    lines = [(each, LABEL_COLOUR) for each in labels]
    lines += [(each, COLOURS[number % 2]) for number, each in enumerate(outlines)]
    tile = tile if len(regions) <= COLUMNS else tile * 2 // 3
    strip = Image.new("RGB", (tile * min(len(regions), COLUMNS), tile * -(-len(regions) // COLUMNS)))
    for number, region in enumerate(regions):
        strip.paste(
            _draw_tile(image, region, lines, tile, bool(labels)),
            (tile * (number % COLUMNS), tile * (number // COLUMNS)),
        )
    encoded = io.BytesIO()
    strip.save(encoded, "WEBP", quality=65, method=2)
    return encoded.getvalue()


def _find_joints(outlines: Sequence[Outline], anatomy: Anatomy, aspect: np.ndarray) -> list[np.ndarray]:
    """The isotropic points of each joint's facing surfaces; of the bones, where there is no joint."""
    instances: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for outline in outlines:
        instances[outline.instance][outline.name] = resample(outline.points * aspect, outline.closed, 128)
    regions = []
    for curves in instances.values():
        pairs = [joint.bones for joint in anatomy.joints if curves.keys() >= set(joint.bones)]
        for upper, lower in ((curves[first], curves[second]) for first, second in pairs):
            distances = cdist(upper, lower)
            girth = min(np.sqrt(np.linalg.eigvalsh(np.cov(curve.T))[0].clip(0)) for curve in (upper, lower))
            near = distances <= distances.min() + girth
            regions.append(np.vstack([upper[near.any(axis=1)], lower[near.any(axis=0)]]))
        if not pairs:
            regions.append(np.vstack(list(curves.values())))
    return regions


def _draw_tile(
    image: Radiograph, region: np.ndarray, lines: Sequence[tuple[Outline, str]], tile: int, bones_only: bool
) -> Image.Image:
    aspect, size = pixel_aspect(image.spacing), tile * _OVERSAMPLING
    centre = (region.min(axis=0) + region.max(axis=0)) / 2 / aspect
    half = max(0.6 * np.ptp(region, axis=0).max(), 8) / aspect
    first, last = np.floor(centre - half).astype(int), np.ceil(centre + half).astype(int) + 1
    inside = tuple(slice(max(low, 0), max(high, 0)) for low, high in zip(first, last, strict=True))
    pixels = image.pixels[inside].astype(np.float32)
    shown = np.ones(pixels.shape, bool) if image.valid is None else image.valid[inside]
    crop = Image.new("L", tuple((last - first)[::-1].tolist()))
    if shown.any():
        black, white = np.quantile(pixels[shown], [0.01, 0.995])
        grey = np.clip((pixels - black) / max(white - black, 1e-9), 0, 1) * shown * 255
        crop.paste(Image.fromarray(grey.astype(np.uint8)), tuple(np.maximum(-first, 0)[::-1].tolist()))
    picture = crop.resize((size, size), Image.Resampling.BILINEAR).convert("RGB")
    paths = []
    for outline, _ in lines:
        points = np.vstack([outline.points, outline.points[:1]]) if outline.closed else outline.points
        paths.append(((points - first + 0.5) * size / (last - first) - 0.5)[:, ::-1].round())
    if bones_only:
        near = Image.new("1", picture.size)
        for path in paths:
            surround = shapely.multipoints(path).convex_hull.buffer(size / 25)
            ImageDraw.Draw(near).polygon(shapely.get_coordinates(surround).ravel().tolist(), 1)
        picture = Image.composite(picture, Image.new("RGB", picture.size), near)
    for path, (_, colour) in zip(paths, lines, strict=True):
        ImageDraw.Draw(picture).line(path.ravel().tolist(), colour, width=3)
    return picture.reduce(_OVERSAMPLING)
