"""The starter models on a simulated knee and a simulated finger, whose exact widths are known."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from napari_alssm.errors import InputError
from napari_alssm.io.atomic import check_writable
from napari_alssm.io.dataset import read_dataset
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.measure.joints import measure_outlines
from napari_alssm.model.file import load_model
from napari_alssm.model.model import Model
from napari_alssm.phantom.dataset import write_phantoms
from napari_alssm.progress import ProgressCallback, ignore_progress
from napari_alssm.result import Result
from napari_alssm.study.cohort.run import measure_cohort
from napari_alssm.study.summary import Summary

SHOWN = ("jsw_min_medial", "jsw_0.250", "jsw_0.750", "jsw_min_lateral", "area", "jsw")
SIMULATED = "simulated"


@dataclass(frozen=True, eq=False)
class Demo:
    """A phantom, its fit, and a table of the measured values beside the exact ones."""

    model: Model
    image: Radiograph
    result: Result
    table: pd.DataFrame
    summary: Summary


def run_demo(
    folder: str | Path = "alssm-demo", *, progress: ProgressCallback = ignore_progress
) -> list[Demo]:
    """Measure a knee into `folder`, and a finger into its subfolder `finger`."""
    folder = Path(folder)
    if any(folder.glob("[!.]*")) and not (folder / SIMULATED / "images" / "knee-000.png").is_file():
        raise InputError(f"{folder} holds other files: give the demo a new or empty folder.")
    check_writable(folder)
    return [
        _measure_phantom("knee", folder, progress),
        _measure_phantom("finger", folder / "finger", progress),
    ]


def _measure_phantom(kind: str, folder: Path, progress: ProgressCallback) -> Demo:
    model, simulated = load_model(kind), folder / SIMULATED
    if not simulated.exists():
        write_phantoms(simulated, kind, 1, seed=2)
    summary = measure_cohort(model, simulated / "images", folder, progress=progress)
    case = read_dataset(simulated)[0]
    image = case.read()
    result = model.fit(image)
    exact = measure_outlines(model.anatomy, case.outlines, appears_as=case.side, spacing=image.spacing)
    rows = result.measurements.loc[lambda table: table.measure.isin(SHOWN)]
    table = rows.assign(exact=[exact[key] for key in rows.joint + "/" + rows.measure])
    columns = {"value": "measured", "lower": "90% from", "upper": "to"}
    table = table[["joint", "measure", "exact", *columns, "unit"]].rename(columns=columns)
    return Demo(model, image, result, table, summary)
