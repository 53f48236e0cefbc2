"""The whole product on simulated knees, whose exact widths are known."""

import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from napari_alssm.errors import InputError
from napari_alssm.io.dataset import read_dataset
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.measure.joints import measure_outlines
from napari_alssm.model.model import Model
from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.progress import ProgressCallback, ignore_progress
from napari_alssm.result import Result
from napari_alssm.study.cohort import measure_cohort
from napari_alssm.study.listing import check_writable
from napari_alssm.study.summary import Summary
from napari_alssm.training.train import train

TRAINING_KNEES, STEPS = 25, 300
MODEL_FILE = "simulated-knee.alssm"
SHOWN = ("jsw_min_medial", "jsw_0.250", "jsw_0.750", "jsw_min_lateral", "area", "condylar_width")


@dataclass(frozen=True, eq=False)
class Demo:
    """The unseen knee, its fit, and a table of the measured values beside the exact ones."""

    image: Radiograph
    result: Result
    table: pd.DataFrame
    summary: Summary


def run_demo(
    folder: str | Path = "alssm-demo",
    *,
    model: Model | None = None,
    progress: ProgressCallback = ignore_progress,
) -> Demo:
    """Train briefly on simulated knees, unless given a `model`, and measure an unseen one into `folder`.

    The encoder starts from random weights, so nothing is downloaded.
    """
    folder = Path(folder)
    if any(folder.glob("[!.]*")) and not (folder / MODEL_FILE).is_file():
        raise InputError(f"{folder} holds other files: give the demo a new or empty folder.")
    check_writable(folder)
    with tempfile.TemporaryDirectory() as scratch:
        if model is None:
            knees = write_phantoms(Path(scratch, "seen"), "knee", TRAINING_KNEES, seed=1, progress=progress)
            model = train(knees, anatomy="knee", steps=STEPS, encoder=None, progress=progress)
        model.save(folder / MODEL_FILE)
        if not (folder / "simulated").exists():
            shutil.move(write_phantoms(Path(scratch, "unseen"), "knee", 1, seed=2), folder / "simulated")
    summary = measure_cohort(model, folder / "simulated" / "images", folder, progress=progress)

    case = read_dataset(folder / "simulated")[0]
    image = case.read()
    result = model.fit(image)
    exact = measure_outlines(model.anatomy, case.outlines, appears_as=case.side, spacing=image.spacing)
    rows = result.measurements.loc[lambda table: table.measure.isin(SHOWN)]
    table = rows.assign(exact=[exact[key] for key in rows.joint + "/" + rows.measure])
    columns = {"value": "measured", "lower": "90% from", "upper": "to"}
    return Demo(image, result, table[["measure", "exact", *columns, "unit"]].rename(columns=columns), summary)
