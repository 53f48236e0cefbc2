"""Reading PNG, JPEG, BMP, TIFF and NIfTI pixels, at full depth and the way up that other viewers show."""

import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import tifffile
from PIL import ExifTags, Image, UnidentifiedImageError

from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Spacing
from napari_alssm.io.guards import check_image_size
from napari_alssm.io.spacing import parse_spacing

PICTURE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff")
NIFTI_SUFFIXES = (".nii.gz", ".nii")
_LUMINANCE = np.array([0.299, 0.587, 0.114], np.float32)  # ITU-R BT.601
_MILLIMETRES = {"meter": 1000.0, "micron": 0.001}
_STARTS = (b"\x89PNG", b"\xff\xd8\xff", b"BM")
_TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def is_nifti(path: Path) -> bool:
    """Whether a file is named as NIfTI."""
    return path.name.lower().endswith(NIFTI_SUFFIXES)


def to_grey(pixels: np.ndarray) -> np.ndarray:
    """Luminance of (rows, columns, channels) pixels, ignoring alpha; other shapes pass through."""
    if pixels.dtype == bool:
        pixels = pixels.astype(np.uint8)
    if pixels.ndim != 3 or pixels.shape[2] > 4:
        return pixels
    first = pixels[..., 0]
    if pixels.shape[2] < 3 or all(np.array_equal(first, pixels[..., channel]) for channel in (1, 2)):
        return first
    grey = first * _LUMINANCE[0]
    for channel in (1, 2):
        grey += pixels[..., channel] * _LUMINANCE[channel]
    return grey


def read_picture(path: Path, *, palette_indices: bool = False) -> np.ndarray:
    """(rows, columns) or (rows, columns, channels) pixels; a colour palette's indices on request."""
    with path.open("rb") as file:
        start = file.read(26)
    if start.startswith(_TIFF_STARTS):
        return _read_tiff(path, palette_indices)
    with _open_picture(path, start) as image:
        # A phone's JPEG carries previews as further frames.
        frames = 1 if image.format == "MPO" else getattr(image, "n_frames", 1)
        check_image_size(path, image.height, image.width, frames)
        if image.format == "PNG" and start[24] == 16 and start[25] != 0:
            pixels = imagecodecs.png_decode(path.read_bytes())  # Pillow keeps 8 bits of 16-bit colour
        elif image.mode == "P" and not (palette_indices and _is_coloured(np.array(image.getpalette()))):
            pixels = np.array(image.convert("RGBA"))
        else:
            pixels = np.array(image.convert("RGB") if image.mode == "CMYK" else image)
        return _turn_upright(pixels, image.getexif().get(ExifTags.Base.Orientation, 1))


def read_nifti(path: Path) -> tuple[np.ndarray, Spacing | None]:
    """The pixels with the first axis across the screen, as ITK has it, and a spacing other than 1."""
    import nibabel  # a tenth of a second that other formats need not pay

    image = nibabel.load(path)
    assert isinstance(image, nibabel.Nifti1Image)
    axes = [axis for axis, size in enumerate(image.shape) if size > 1]
    if len(axes) < 2:
        raise InputError(f"{path} has the shape {image.shape}, and a radiograph is a single 2-D image.")
    sizes = [int(image.shape[axis]) for axis in axes]
    check_image_size(path, sizes[1], sizes[0], int(np.prod(sizes[2:])))
    pixels = np.asarray(image.dataobj).reshape(sizes).T.copy()
    # nibabel repairs a zero or negative spacing as it loads, so read the stored one.
    with nibabel.openers.ImageOpener(str(path)) as file:
        stored = type(image.header).from_fileobj(file, check=False)["pixdim"][1:]
    zooms = np.array([float(str(stored[axis])) for axis in reversed(axes)])
    if (zooms == 1).all():
        return pixels, None
    return pixels, parse_spacing(zooms * _MILLIMETRES.get(image.header.get_xyzt_units()[0], 1.0))


def _open_picture(path: Path, start: bytes) -> Image.Image:
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            return Image.open(path, formats=("PNG", "JPEG", "BMP"))
    except Image.DecompressionBombError:
        raise InputError(f"{path} has more pixels than the limit of 150 megapixels.") from None
    except UnidentifiedImageError:
        if start.startswith(_STARTS):
            raise
        raise InputError(f"{path} is not a DICOM, PNG, TIFF, JPEG, BMP or NIfTI image.") from None


def _read_tiff(path: Path, palette_indices: bool) -> np.ndarray:
    with tifffile.TiffFile(path) as file:
        page = file.pages.first
        frames = sum(not other.aspage().is_reduced for other in file.pages)
        frames = max(frames, file.series[0].size // page.size, page.imagedepth)
        channels_as_frames = page.samplesperpixel if page.samplesperpixel > 4 else 1
        check_image_size(path, page.imagelength, page.imagewidth, max(frames, channels_as_frames))
        pixels = page.asarray()
        if page.axes.startswith("S"):
            pixels = np.moveaxis(pixels, 0, -1)
        if page.photometric == tifffile.PHOTOMETRIC.MINISWHITE:
            pixels = 2**page.bitspersample - 1 - pixels if pixels.dtype.kind in "ub" else -pixels
        elif page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            palette = page.colormap.T
            pixels = pixels if palette_indices and _is_coloured(palette) else palette[pixels]
        return _turn_upright(pixels, page.tags.valueof("Orientation", 1))


def _is_coloured(palette: np.ndarray) -> bool:
    return bool(np.ptp(palette.reshape(-1, 3), axis=1).any())


def _turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Apply an EXIF or TIFF orientation, 1 to 8."""
    if orientation in (5, 6, 7, 8):
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels
