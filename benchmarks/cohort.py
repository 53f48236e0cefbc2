"""Speed and memory of `alssm measure`, end to end: `python benchmarks/cohort.py PART MODEL IMAGES`.

    speed    500 images with one worker, two, and the default; then small inputs (3 minutes on two cores)
    memory   peak memory at 200 and at 2,000 images (5 minutes)
    finished rerunning, reporting and reviewing 20, 1,000 and 10,000 copies of 20 results (5 minutes)

Cohorts are links to the files in IMAGES, with a `cases.csv` of two visits for each subject. Memory is the
resident set of the command and its workers together. `--keep FOLDER` leaves the cohorts and their reports.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

import napari_alssm as alssm
from napari_alssm.io.dataset import find_cases

COMMAND = [sys.executable, "-c", "from napari_alssm.cli import main; main()", "measure"]
PAIRS = Path(".alssm", "pairs")


def thumbnail_path(path: Path) -> Path:
    return path.parent / ".alssm" / f"{path.stem}.webp"


def link_cohort(folder: Path, images: list[Path], count: int) -> list[Path]:
    """`count` links to the images in turn, a hundred to a subfolder."""
    links, rows = [], ["image,subject,visit"]
    for number in range(count):
        image = images[number % len(images)]
        link = folder / "images" / f"{number // 100:03d}" / f"{number:05d}{image.suffix}"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.symlink_to(image)
        links.append(link)
        rows.append(f"{link.name},{number // 2},{12 * (number % 2)}")
    (folder / "cases.csv").write_text("\n".join(rows))
    return links


def run(label: str, model: Path, folder: Path, count: int, *options: str, out: str = "out") -> float:
    """Print the time and peak memory of one command, and return its seconds."""
    began, before = time.perf_counter(), os.times()
    command = [*COMMAND, str(model), str(folder / "images"), "-o", str(folder / out), *options]
    process = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    own = total = 0
    while process.poll() is None:
        with suppress(psutil.Error):
            sizes = [each.memory_info().rss for each in (process, *process.children())]
            own, total = max(own, sizes[0]), max(total, sum(sizes))
        time.sleep(0.05)
    seconds, after = time.perf_counter() - began, os.times()
    cpu = after.children_user + after.children_system - before.children_user - before.children_system
    print(
        f"{label:24} {seconds:6.1f} s ({cpu:6.1f} s of CPU) {count / seconds:7.1f} images/s  peak "
        f"{total / 1e6:5.0f} MB ({own / 1e6:.0f} in the first process)  {process.stdout.readline().strip()}",
        flush=True,
    )
    return seconds


def time_workers(model: Path, images: list[Path], root: Path) -> None:
    for count in (500, 1, 8, 16, 32):
        folder = root / f"speed-{count}"
        link_cohort(folder, images, count)
        one, two = (run(f"{count}, --workers {n}", model, folder, count, "--workers", n, out=n) for n in "12")
        run(f"{count}, default", model, folder, count)
        same = len({(folder / out / "measurements.csv").read_bytes() for out in ("1", "2", "out")}) == 1
        print(f"two workers are {one / two:.2f} times as fast as one; equal tables: {same}\n")


def measure_memory(model: Path, images: list[Path], root: Path) -> None:
    for count in (200, 2000):
        folder = root / f"memory-{count}"
        link_cohort(folder, images, count)
        run(f"{count}", model, folder, count)


def time_finished(model: Path, images: list[Path], root: Path) -> None:
    images = images[:20]
    link_cohort(root / "originals", images, len(images))
    run("originals", model, root / "originals", len(images))
    originals = sorted((root / "originals" / "out").glob("*/*.outlines.json"))
    for count in (20, 1000, 10000):
        folder = root / f"rerun-{count}"
        for number, link in enumerate(link_cohort(folder, images, count)):
            original = originals[number % len(images)]
            copy = folder / "out" / link.parent.name / f"{link.stem}.outlines.json"
            thumbnail_path(copy).parent.mkdir(parents=True, exist_ok=True)
            content = json.loads(original.read_text()) | {"image": f"{link.parent.name}/{link.name}"}
            copy.write_text(json.dumps(content))
            with suppress(FileNotFoundError):
                shutil.copy(thumbnail_path(original), thumbnail_path(copy))
        shutil.copytree(root / "originals" / "out" / PAIRS, folder / "out" / PAIRS)
        run(f"{count}, listing", model, folder, count)  # a true rerun reads this run's list of images too
        run(f"{count}, rerun", model, folder, count)
        time_study(folder / "out")


def time_study(out: Path) -> None:
    marks = [time.perf_counter()]
    study = alssm.open_study(out)
    marks.append(time.perf_counter())
    study.accept(study.cases[-1])
    marks.append(time.perf_counter())
    study.update_tables()
    opening, accepting, writing = np.diff([*marks, time.perf_counter()])
    print(
        f"{'':24} opening the study {opening:.2f} s, accepting {accepting:.3f} s, tables and report "
        f"{writing:.2f} s; report.html has {(out / 'report.html').stat().st_size / 1e6:.1f} MB"
    )


if __name__ == "__main__":
    parts = {"speed": time_workers, "memory": measure_memory, "finished": time_finished}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("model", type=Path)
    parser.add_argument("images", type=Path)
    parser.add_argument("--keep", type=Path)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        found = [case.path for case in find_cases(given.images)]
        parts[given.part](given.model, found, (given.keep or Path(scratch)).absolute())
