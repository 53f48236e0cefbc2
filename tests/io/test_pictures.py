import struct
import zlib

import imagecodecs
import nibabel
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageOps

from napari_alssm.errors import InputError
from napari_alssm.io.radiograph import read_radiograph


@pytest.mark.parametrize("name", ["a.png", "a.tif", "A.TIFF"])
def test_sixteen_bits_are_kept_and_dpi_is_ignored(tmp_path, ramp, name):
    Image.fromarray(ramp * 20).save(tmp_path / name, dpi=(300, 300))
    image = read_radiograph(tmp_path / name)
    assert np.array_equal(image.pixels, ramp * 20)
    assert (image.spacing, image.spacing_source, image.name) == (None, "none", name)


def test_sixteen_bit_colour_is_kept(tmp_path, ramp):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.dstack([ramp] * 3)))
    tifffile.imwrite(tmp_path / "a.tif", np.stack([ramp] * 3), photometric="rgb", planarconfig="separate")
    for name in ("a.png", "a.tif"):
        assert np.array_equal(read_radiograph(tmp_path / name).pixels, ramp)


@pytest.mark.parametrize(
    ("mode", "name"), [("RGB", "a.bmp"), ("RGBA", "a.png"), ("LA", "a.png"), ("P", "a.png")]
)
def test_grey_in_any_mode(tmp_path, ramp, mode, name):
    grey = (ramp % 256).astype(np.uint8)
    Image.fromarray(grey).convert(mode).save(tmp_path / name)
    assert np.array_equal(read_radiograph(tmp_path / name).pixels, grey)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_matches_pillows(tmp_path, ramp, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray((ramp // 16).astype(np.uint8)).save(tmp_path / "a.jpg", exif=exif)
    with Image.open(tmp_path / "a.jpg") as stored:
        assert np.array_equal(read_radiograph(tmp_path / "a.jpg").pixels, ImageOps.exif_transpose(stored))


def test_white_is_zero_tiff_is_inverted(tmp_path, ramp):
    tifffile.imwrite(tmp_path / "a.tif", ramp, photometric="miniswhite")
    assert np.array_equal(read_radiograph(tmp_path / "a.tif").pixels, 65535 - ramp)


@pytest.mark.parametrize(
    ("zooms", "unit", "spacing"),
    [((0.1, 0.2), "mm", (0.2, 0.1)), ((150, 150), "micron", (0.15, 0.15)), ((1, 1), "mm", None)],
)
def test_nifti(tmp_path, ramp, zooms, unit, spacing):
    stored = nibabel.Nifti1Image(ramp.T[..., None], np.diag([*zooms, 1, 1]))
    stored.header.set_xyzt_units(unit)
    nibabel.save(stored, tmp_path / "a.nii.gz")
    image = read_radiograph(tmp_path / "a.nii.gz")
    assert np.array_equal(image.pixels, ramp)
    assert image.spacing == (spacing and pytest.approx(spacing))


def write_png_header(path, width, height):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, 8, 0, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", b"") + chunk(b"IEND", b""))


def write_half(path):
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (99, 99), dtype=np.uint8)).save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


@pytest.mark.parametrize(
    ("name", "write", "cause"),
    [
        ("a.png", lambda path: None, "does not exist"),
        ("a.png", lambda path: path.mkdir(), "is a folder"),
        ("a.dcm", lambda path: path.touch(), "is empty"),
        ("a.png", lambda path: path.write_text("a shopping list"), "is not a DICOM"),
        ("a.png", write_half, "truncated"),
        ("a.jpg", write_half, "truncated"),
        ("a.tif", write_half, "truncated"),
        ("a.bmp", write_half, "truncated"),
        ("a.nii", lambda path: path.write_text("a shopping list"), "damaged"),
        ("a.png", lambda path: Image.new("L", (9, 9), 7).save(path), "is constant"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.array([[1, np.nan], [2, 3]])), "NaN"),
        ("a.tif", lambda path: tifffile.imwrite(path, np.arange(500).reshape(5, 10, 10)), "5 frames"),
        ("a.nii", lambda path: nibabel.save(nibabel.Nifti1Image(np.ones((9, 9, 3)), None), path), "3 frames"),
        ("a.png", lambda path: write_png_header(path, 12_500, 12_500), "150 megapixels"),
        ("a.png", lambda path: write_png_header(path, 90_000, 90_000), "150 megapixels"),
    ],
)
def test_bad_files_get_one_sentence(tmp_path, name, write, cause):
    write(tmp_path / name)
    with pytest.raises(InputError, match=cause) as caught:
        read_radiograph(tmp_path / name)
    message = str(caught.value)
    assert name in message
    assert message.endswith(".") and ". " not in message and "\n" not in message
