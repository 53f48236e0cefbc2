"""What the scripts of the two papers' experiments share: datasets, cached folds, statistics and plots."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from napari_alssm.io.atomic import atomic_path, write_text
from napari_alssm.io.dataset import Case, read_dataset
from napari_alssm.io.results import write_table
from napari_alssm.phantom.dataset import write_phantoms

PHANTOMS = "phantoms"


def open_dataset(
    source: str, out: Path, kind: str, count: int, **settings: object
) -> tuple[Path, list[Case]]:
    """A dataset's own folder under `out`, and its cases. `phantoms` makes `count` of that `kind`.

    A folder that was begun with other settings is refused, because its folds would be mixed with these.
    """
    folder = out / Path(source).resolve().name
    wanted = {"source": source if source == PHANTOMS else str(Path(source).resolve()), "count": count}
    wanted |= settings
    record = folder / "settings.json"
    if record.exists() and json.loads(record.read_text()) != wanted:
        raise typer.BadParameter(f"{folder} was begun with other settings: {record.read_text()}")
    if source == PHANTOMS and not record.exists():
        shutil.rmtree(folder / "simulated", ignore_errors=True)
        write_phantoms(folder / "simulated", kind, count)
    cases = read_dataset(folder / "simulated" if source == PHANTOMS else source)
    write_text(record, json.dumps(wanted))
    return folder, cases


def cache_table(path: Path, compute: Callable[[], list[dict]]) -> pd.DataFrame:
    """The table at `path`, which is computed first if it is not there."""
    if not path.exists():
        write_table(pd.DataFrame(compute()), path)
        print(f"Wrote {path}", flush=True)
    return pd.read_csv(path, dtype={"image": str})


def describe_mean(values: pd.Series) -> dict[str, float]:
    """The mean of one value an image, with its standard error."""
    return {"images": values.count(), "mean": values.mean(), "se": values.sem(), "median": values.median()}


def publish(table: pd.DataFrame, path: Path) -> None:
    write_table(table, path)
    print(f"\n{path}\n{table.round(3).to_string(index=False)}")


def save_plot(figure: Figure, path: Path) -> None:
    """Write a PNG with a palette, which keeps it small."""
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    picture = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    with atomic_path(path) as temporary:
        picture.quantize(256, Image.Quantize.MAXCOVERAGE).save(temporary, "PNG", optimize=True)
