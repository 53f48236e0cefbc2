"""Times of what a user calls, cold and warm, small and large: `python benchmarks/timing.py --help`.

Everything runs on phantoms. benchmarks/workbench.py times the widgets, and benchmarks/reading.py the formats.
"""

import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from PIL import Image

import napari_alssm as alssm
from napari_alssm.study.summary import summarise_folder
from napari_alssm.threads import single_threaded_blas

app = typer.Typer(help=__doc__, add_completion=False)
ALSSM = [sys.executable, "-c", "from napari_alssm.cli import main; main()"]


def clock(work: Callable[[], object], repeats: int = 3) -> dict[str, float]:
    """The seconds of a first call, and the median of the later ones."""
    seconds = []
    for _ in range(1 + repeats):
        began = time.perf_counter()
        work()
        seconds.append(time.perf_counter() - began)
    return {"first": seconds[0], "warm": float(np.median(seconds[1:] or np.nan))}


def write_film(path: Path, spacing: float, frame: tuple[float, float]) -> Path:
    Image.fromarray(alssm.simulate_knee(77, spacing=spacing, frame=frame).image.pixels).save(
        path, compress_level=1
    )
    return path


@app.command()
def calls() -> None:
    """The library and the command, on a knee crop of 0.1 megapixels and on films of 0.9 and 9."""
    rows = {}
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        films = {
            "crop": write_film(folder / "crop.png", 0.4, (130, 125)),
            "0.9 MP": write_film(folder / "small.png", 0.316, (300, 300)),
            "9 MP": write_film(folder / "large.png", 0.1, (300, 300)),
        }

        def run(*command: object) -> None:
            subprocess.run(list(map(str, command)), check=True, capture_output=True)

        rows["import"] = clock(lambda: run(sys.executable, "-c", "import napari_alssm"))
        rows["alssm --help"] = clock(lambda: run(*ALSSM, "--help"))
        rows["load_model"] = clock(lambda: alssm.load_model("knee"))
        model = alssm.load_model("knee")
        for name, path in films.items():
            image = alssm.read_radiograph(path)
            rows[f"read, {name}"] = clock(lambda path=path: alssm.read_radiograph(path))
            calls = {
                "fit": model.fit,
                "locate": single_threaded_blas(model.locator.locate),
                "sample": model.sample,
            }
            for call, method in calls.items():
                rows[f"{call}, {name}"] = clock(lambda method=method, image=image: method(replace(image)))
            out = folder / path.stem
            rows[f"alssm measure, {name}"] = clock(
                lambda path=path, out=out: run(*ALSSM, "measure", "knee", path, "-o", out), 0
            )
        result = model.fit(image)
        rows["measurements"] = clock(lambda: replace(result).measurements)
        rows["model.save"] = clock(lambda: model.save(folder / "copy.alssm"))
        rows["tables and report"] = clock(lambda: summarise_folder(out))
        rows["alssm demo"] = clock(lambda: run(*ALSSM, "demo", "--no-viewer", "-o", folder / "demo"), 0)
    print(pd.DataFrame(rows).T.round(3).to_string())


@app.command()
def change() -> None:
    """`measure_change` given the fits, for 2 and 20 visits of a crop and for 2 of a film; and one fit."""
    model, rows = alssm.load_model("knee"), {}
    crop, film = {"spacing": 0.4, "frame": (130, 125)}, {"spacing": 0.1, "frame": (300, 300)}
    for name, visits, options in (("crops", 2, crop), ("crops", 20, crop), ("films of 9 MP", 2, film)):
        images = [alssm.simulate_knee(77, visit=visit, **options).image for visit in range(visits)]
        results = list(map(model.fit, images))
        follow = partial(alssm.measure_change, model, images, range(visits), results=results)
        rows[f"{visits} {name}"] = clock(follow) | {"one fit": clock(partial(model.fit, images[0]))["warm"]}
    print(pd.DataFrame(rows).T.round(3).to_string())


@app.command()
def training(count: int, steps: int = 100) -> None:
    """Each stage of training on COUNT simulated knees, with a fixed number of the network's steps."""
    stages: dict[str, float] = {}
    with tempfile.TemporaryDirectory() as scratch:
        dataset = alssm.write_phantoms(Path(scratch, "knees"), "knee", count, seed=3, spacing=0.5)
        last = ["Starting", time.perf_counter()]

        def note(progress: object) -> None:
            now = time.perf_counter()
            stages[last[0]] = stages.get(last[0], 0) + now - last[1]
            last[:] = progress.stage, now

        alssm.train(dataset, steps=steps, progress=note)
    print(pd.Series(stages | {"All": sum(stages.values())}).round(1).to_string())
    print(f"Peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6:.2f} GB.")


if __name__ == "__main__":
    app()
