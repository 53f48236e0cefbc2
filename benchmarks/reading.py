"""Time and memory of reading files, and how quickly the limits refuse one: `python benchmarks/reading.py`.

Times are CPU time, the median of five reads from a warm disk cache. Memory is the peak that Python and NumPy
allocate, which leaves out the buffers of Pillow's decoders.
"""

import json
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pydicom
import shapely
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid

from napari_alssm import InputError, Outline, Radiograph, read_outlines, read_radiograph, write_outlines


def measure(label: str, work: Callable[[], object]) -> float:
    """Print a job's milliseconds and peak megabytes, and return the milliseconds."""
    times = []
    for _ in range(5):
        start = time.process_time()
        work()
        times.append(1000 * (time.process_time() - start))
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"{label:<52}{np.median(times):8.1f} ms{peak:8.0f} MB")
    return float(np.median(times))


def make_film(megapixels: float) -> np.ndarray:
    """A noisy 12-bit ramp with a white border along one side."""
    side = round(1000 * megapixels**0.5)
    pixels = np.random.default_rng(0).integers(0, 64, (side, side), dtype=np.uint16)
    pixels += np.linspace(0, 3000, side, dtype=np.uint16)
    pixels[: side // 10] = 4095
    return pixels


def write_dicom(path: Path, pixels: np.ndarray, **elements: object) -> Path:
    """An uncompressed MONOCHROME1 image, the polarity that takes more work."""
    header = Dataset()
    header.file_meta = FileMetaDataset()
    header.SOPClassUID = uid.DigitalXRayImageStorageForPresentation
    header.set_pixel_data(pixels, "MONOCHROME1", 12)
    header.update({"ImagerPixelSpacing": [0.1, 0.1], **elements})
    header.save_as(path, enforce_file_format=True)
    return path


def expect_refusal(read: Callable[[Path], object], path: Path) -> None:
    """Read a file that is over a limit."""
    try:
        read(path)
    except InputError:
        return
    raise AssertionError(f"{path} was accepted")


def compare_with_pydicom(folder: Path) -> None:
    """The target is 1.5 times pydicom's time plus 50 ms."""
    path = write_dicom(folder / "a.dcm", make_film(9))
    base = measure("9 MP DICOM, pydicom's pixel_array", lambda: pydicom.dcmread(path).pixel_array)
    print(f"{'    target':<52}{1.5 * base + 50:8.1f} ms")
    measure("9 MP DICOM, read_radiograph", partial(read_radiograph, path))
    write_dicom(path, make_film(9), RescaleSlope=0.7, RescaleIntercept=200)
    measure("9 MP DICOM with a slope, read_radiograph", partial(read_radiograph, path))


def measure_growth(folder: Path, megapixels: float) -> None:
    """Every step whose cost depends on the image's size."""
    pixels = make_film(megapixels)
    Image.fromarray(pixels).save(folder / "a.png", compress_level=1)
    angles = np.linspace(0, 2 * np.pi, 200, endpoint=False)
    bone = len(pixels) * (0.5 + np.column_stack([0.4 * np.cos(angles), 0.15 * np.sin(angles)]))
    write_outlines(folder / "mask.png", [Outline("bone", bone, True)], shape=pixels.shape)
    measure(f"{megapixels} MP DICOM", partial(read_radiograph, write_dicom(folder / "a.dcm", pixels)))
    measure(f"{megapixels} MP 16-bit PNG", partial(read_radiograph, folder / "a.png"))
    measure(f"{megapixels} MP borders and markers", lambda: Radiograph(pixels).valid)
    measure(f"{megapixels} MP mask to outline", partial(read_outlines, folder / "mask.png"))


def measure_refusals(folder: Path) -> None:
    """Files over the limits."""
    path = write_dicom(folder / "a.dcm", make_film(1), Rows=60_000, Columns=60_000)
    measure("refusing a DICOM that states 3,600 MP", partial(expect_refusal, read_radiograph, path))
    outline = {"name": "bone", "closed": True, "points": [[100.25, 200.75]] * 2_000_000}
    path = folder / "a.json"
    path.write_text(json.dumps({"format": "alssm-outlines", "version": 1, "outlines": [outline]}))
    measure("refusing an outline of 2,000,000 vertices", partial(expect_refusal, read_outlines, path))


def measure_round_trips(folder: Path) -> None:
    """How far 50 ellipses, of radius 20 to 100 pixels, move on their way through each format."""
    angles = np.linspace(0, 2 * np.pi, 400, endpoint=False)
    for name in ("a.outlines.json", "a.coco.json", "a.pts", "a.roi", "a.png"):
        rng, moves = np.random.default_rng(0), []
        for _ in range(50):
            points = (
                rng.uniform(120, 130, 2) + rng.uniform(20, 100, 2) * np.c_[np.cos(angles), np.sin(angles)]
            )
            write_outlines(folder / name, [Outline("bone", points, True)], shape=(256, 256))
            back = shapely.points(read_outlines(folder / name)[0].points)
            moves += list(shapely.distance(back, shapely.LinearRing(points)))
        mean, most, worst = np.mean(moves), np.quantile(moves, 0.99), np.max(moves)
        print(f"{name:<20} mean {mean:.4f} px, 99% within {most:.4f}, worst {worst:.4f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        compare_with_pydicom(Path(name))
        for size in (3, 30):
            measure_growth(Path(name), size)
        measure_refusals(Path(name))
        measure_round_trips(Path(name))
