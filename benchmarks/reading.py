"""Time and memory of reading files, and how quickly the limits refuse one: `python benchmarks/reading.py`.

Times are CPU time, the median of three reads from a warm disk cache. Memory is the peak that Python and NumPy
allocate, which leaves out the buffers of Pillow's decoders.
"""

import json
import shutil
import tempfile
import time
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

import imagecodecs
import nibabel
import nrrd
import numpy as np
import pandas as pd
import pydicom
import shapely
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from napari_alssm import (
    InputError,
    Outline,
    Radiograph,
    read_dataset,
    read_outlines,
    read_radiograph,
    write_outlines,
)
from napari_alssm.io.dataset import find_cases

CODECS = {
    "jpeg-lossless": (
        uid.JPEGLosslessSV1,
        partial(imagecodecs.jpeg8_encode, lossless=True, bitspersample=12),
    ),
    "jpeg-ls": (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
    "jpeg-2000": (
        uid.JPEG2000Lossless,
        partial(imagecodecs.jpeg2k_encode, codecformat="J2K", bitspersample=12),
    ),
}


def measure(label: str, work: Callable[[], object]) -> float:
    """Print a job's milliseconds and peak megabytes, and return the milliseconds."""
    times = []
    for _ in range(3):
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


def measure_images(folder: Path, megapixels: float) -> None:
    """Each reader of radiographs and of masks, and the search for borders."""
    pixels = make_film(megapixels)
    Image.fromarray(pixels).save(folder / "a.png", compress_level=1)
    Image.fromarray(pixels).save(folder / "a.tif")
    Image.fromarray((pixels >> 4).astype(np.uint8)).save(folder / "a.jpg", quality=90)
    nibabel.save(nibabel.Nifti1Image(pixels, np.eye(4)), folder / "a.nii.gz")
    nrrd.write(str(folder / "a.nrrd"), pixels, compression_level=1)
    paths = [*(folder / f"a.{kind}" for kind in ("png", "tif", "jpg", "nii.gz", "nrrd"))]
    paths.append(write_dicom(folder / "plain.dcm", pixels))
    for name, (syntax, encode) in CODECS.items():
        header = pydicom.dcmread(folder / "plain.dcm")
        header.file_meta.TransferSyntaxUID, header.PixelData = syntax, encapsulate([encode(pixels)])
        header.save_as(folder / f"{name}.dcm")
        paths.append(folder / f"{name}.dcm")
    for path in paths:
        measure(f"{megapixels} MP {path.name}", partial(read_radiograph, path))
    measure(f"{megapixels} MP borders and markers", lambda: Radiograph(pixels).valid)
    write_outlines(folder / "mask.png", [make_bone(200, len(pixels))], shape=pixels.shape)
    measure(f"{megapixels} MP mask to outline", partial(read_outlines, folder / "mask.png"))


def make_bone(vertices: int, side: int) -> Outline:
    angles = np.linspace(0, 2 * np.pi, vertices, endpoint=False)
    return Outline(
        "bone", side * (0.5 + np.column_stack([0.4 * np.cos(angles), 0.15 * np.sin(angles)])), True
    )


def measure_outline_files(folder: Path, vertices: int, side: int = 2000) -> None:
    """Each reader of vertices, on one outline."""
    bone = make_bone(vertices, side)
    xy, size = (bone.points[:, ::-1] + 0.5).tolist(), {"original_width": side, "original_height": side}
    region = {"polygonlabels": ["bone"], "points": (100 * np.array(xy) / side).tolist()}
    task = {
        "data": {"image": "a.png"},
        "annotations": [{"result": [{"type": "polygonlabels", "value": region} | size]}],
    }
    polygon = '<polygon label="bone" points="{}"/>'.format(";".join(f"{x},{y}" for x, y in xy))
    image = f'<image name="a.png" width="{side}" height="{side}">{polygon}</image>'
    texts = {
        "labelme.json": json.dumps({"shapes": [{"label": "bone", "points": xy}]}),
        "label-studio.json": json.dumps([task]),
        "qupath.geojson": json.dumps(
            {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [xy]}}
        ),
        "annotations.xml": f"<annotations>{image}</annotations>",
        "yolo.txt": "0 " + " ".join(map(str, np.ravel(xy) / side)),
        "napari.csv": "index,shape-type,vertex-index,axis-0,axis-1\n"
        + "\n".join(f"0,polygon,{number},{y},{x}" for number, (x, y) in enumerate(xy)),
    }
    for name, text in (texts | {"classes.txt": "bone"}).items():
        (folder / name).write_text(text)
    for name in (written := ("a.outlines.json", "a.coco.json", "a.pts", "a.roi")):
        write_outlines(folder / name, [bone], shape=(side, side))
    for name in (*written, *texts):
        measure(f"{vertices:,} vertices, {name}", partial(read_outlines, folder / name, shape=(side, side)))


def measure_folders(folder: Path, count: int) -> None:
    """A folder of small images with its table of cases, and then with labels in one COCO file."""
    (folder := folder / str(count)).mkdir()
    names = [f"{number}.png" for number in range(count)]
    Image.fromarray(make_film(0.01)).save(folder / names[0])
    for name in names[1:]:
        shutil.copy(folder / names[0], folder / name)
    table = pd.DataFrame({"image": names, "subject": np.arange(count) // 2, "visit": np.arange(count) % 2})
    for name, write in (("cases.xlsx", table.to_excel), ("cases.csv", table.to_csv)):
        write(folder / name, index=False)
        measure(f"{count:,} images listed, with {name}", partial(find_cases, folder))
    write_outlines(path := folder / "all.coco.json", [make_bone(200, 100)], shape=(100, 100))
    coco = json.loads(path.read_text())
    coco["images"] = [coco["images"][0] | {"id": name, "file_name": name} for name in names[::10]]
    coco["annotations"] = [coco["annotations"][0] | {"image_id": name} for name in names[::10]]
    path.write_text(json.dumps(coco))
    measure(f"{count:,} images, a tenth labelled, as a dataset", partial(read_dataset, folder))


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
        for megapixels in (0.1, 5, 50):
            measure_images(Path(name), megapixels)
        for vertices in (20, 200, 2000):
            measure_outline_files(Path(name), vertices)
        for count in (10, 1000, 10_000):
            measure_folders(Path(name), count)
        measure_refusals(Path(name))
        measure_round_trips(Path(name))
