"""This package and its peers on the same splits: `python benchmarks/peers.py DATA -o OUT`.

DATA holds dataset folders. Each method runs in its own process, one at a time. OUT gains peers.md, peers.csv
and peers.png. A stopped run carries on from its finished cells, OUT/<dataset>/<method>/<outlines>: delete a
method's folders after changing its code. Needs Linux and, for menpofit, Python 3.11.
"""

import json
import os
import shutil
import subprocess
import sys
import venv
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from experiment import cache_table
from peers_scores import add_best_band, describe_dataset, plot_error_by_size, score_image
from peers_splits import Split, join_landmarks, open_split, read_labels
from typer import Option

from napari_alssm.evaluation.outline_error import compare_outlines
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.atomic import write_text
from napari_alssm.io.outline_json import OutlineFile, write_outline_file
from napari_alssm.io.outlines import read_outlines
from napari_alssm.io.results import write_table

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Method:
    """Its name in the table, and its script and requirements file in peers/."""

    label: str
    script: str
    requirements: str | None = None

    @property
    def is_menpofit(self) -> bool:
        return self.requirements == "menpofit"


METHODS = {
    "alssm": Method("napari-alssm", "run_alssm.py"),
    "pretrained": Method("U-net, pretrained encoder", "run_unet.py"),
    "monai": Method("MONAI U-net", "run_unet.py", "monai"),
    "aam": Method("menpofit patch AAM", "run_menpofit.py", "menpofit"),
    "sdm": Method("menpofit SDM", "run_menpofit.py", "menpofit"),
}


def run_apart(requirements: str | None, out: Path, *arguments: str | Path, **options: object) -> str:
    """Run Python with a peer's packages, which are first installed under OUT/environments."""
    python, variables = Path(sys.executable), dict(os.environ)
    if requirements is not None:
        folder, wanted = out.resolve() / "environments" / requirements, HERE / "peers" / f"{requirements}.txt"
        if is_own := requirements == "menpofit":
            python = folder / "bin" / "python"
            variables |= {"PYTHONPATH": "", "PYTHONWARNINGS": "ignore::SyntaxWarning"}
            install = ["--python", python, "install"]
        else:
            variables["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.getenv("PYTHONPATH")]))
            install = ["install", "--no-deps", "--target", folder]
        if not (stamp := folder / wanted.name).exists() or stamp.read_text() != wanted.read_text():
            shutil.rmtree(folder, ignore_errors=True)
            if is_own:
                venv.create(folder, symlinks=True)
            pip = [sys.executable, "-m", "pip", *install, "--quiet", "--no-compile", "-r", wanted]
            subprocess.run(pip, env=variables, check=True)
            shutil.copy(wanted, stamp)
    return subprocess.run([python, *arguments], env=variables, check=True, text=True, **options).stdout


def locate_cell(split: Split, name: str, size: int, minutes: float) -> Path:
    """menpofit trains to the end, so its cells serve every time limit."""
    return split.folder / (name if METHODS[name].is_menpofit else f"{name}-{minutes:g}min") / str(size)


def score_fits(split: Split, method: Method, record: dict, folder: Path) -> list[dict]:
    """Each test image's scores. The outlines are kept as outline files, for viewing or for another scorer."""
    cases = list(split.test.values())
    labels, shapes = zip(*(read_labels(path, case) for path, case in split.test.items()), strict=True)
    fits = [
        [Outline(**each | {key: np.array(each[key]) for key in {"points", "sd"} & set(each)}) for each in fit]
        for fit in record["outlines"]
    ]
    if method.is_menpofit:
        fits = [
            [replace(each, points=join_landmarks(each.points, each.closed)) for each in fit] for fit in fits
        ]
    if method is not METHODS["alssm"]:
        fits = add_best_band(fits, labels, shapes)
    for case, fit in zip(cases, fits, strict=True):
        write_outline_file(folder / "outlines" / case.output, OutlineFile(fit, case.name))
    return [
        {"image": case.name} | score_image(*scored)
        for case, *scored in zip(cases, fits, labels, shapes, strict=True)
    ]


def run_cell(split: Split, name: str, size: int, minutes: float, out: Path) -> dict:
    """One method at one training size, as a row of peers.csv."""
    method, folder = METHODS[name], locate_cell(split, name, size, minutes)
    if not (folder / "fits.json").exists():
        print(f"{split.source.name}, {size} outlines: {method.label}", flush=True)
        task = {"dataset": split.source, "bones": split.bones, "minutes": minutes}
        task |= {"training": list(split.training)[:size], "test": list(split.test)}
        write_text(folder / "task.json", json.dumps(task, default=str))
        run_apart(method.requirements, out, HERE / "peers" / method.script, folder, name)
    record = json.loads((folder / "fits.json").read_text())
    scores = cache_table(folder / "scores.csv", lambda: score_fits(split, method, record, folder))
    return (
        {"dataset": split.source.name, "method": name, "label": method.label, "outlines": size}
        | {"images": len(scores), **scores.mean(numeric_only=True), "error_se": scores.error.sem()}
        | {"training_seconds": record["training_seconds"], "seconds": np.median(record["seconds"])}
        | {"memory": record["memory"], "apart": measure_apart(split, name, size, minutes)}
    )


def measure_apart(split: Split, name: str, size: int, minutes: float) -> float:
    """The outline error of a peer if our outlines were the labels; NaN if we have not run."""
    ours, theirs = (locate_cell(split, each, size, minutes) / "outlines" for each in ("alssm", name))
    if name == "alssm" or not ours.exists():
        return np.nan
    return np.mean(
        [
            compare_outlines(read_outlines(theirs / case.output), each, case.read().pixels.shape).distance
            for case in split.test.values()
            for each in read_outlines(ours / case.output)
        ]
    )


def compare_samplers(split: Split, minutes: float, out: Path) -> str:
    """What samplers.py prints for our model of this split, on its first test image."""
    run_cell(split, "alssm", len(split.training), minutes, out)
    folder = locate_cell(split, "alssm", len(split.training), minutes)
    if not (path := folder / "samplers.txt").exists():
        arguments = HERE / "samplers.py", folder / "model.alssm", next(iter(split.test.values())).path
        write_text(path, run_apart("samplers", out, *arguments, stdout=subprocess.PIPE))
    return f"### Samplers on one image of `{split.source.name}`\n\n```text\n{path.read_text()}```\n"


def main(
    data: Path,
    out: Annotated[Path, Option("--output", "-o")],
    datasets: Annotated[str, Option(help="Folders of DATA.")] = "mcp,knee,metacarpal",
    methods: str = ",".join(METHODS),
    minutes: Annotated[float, Option(help="The training time of ours and of each U-net.")] = 1.0,
    sizes: Annotated[str, Option(help="Numbers of training outlines, besides all; '' for none.")] = "5,10,20",
    curves: Annotated[str, Option(help="The datasets that are run at those sizes.")] = "mcp",
    samplers: Annotated[str, Option(help="A dataset on which to compare the samplers too.")] = "",
) -> None:
    """Compare this package with its peers. Lists are separated by commas."""
    if unknown := set(names := methods.split(",")) - set(METHODS):
        raise typer.BadParameter(f"{', '.join(unknown)}: the methods are {', '.join(METHODS)}.")
    splits = {name: open_split(data / name, out) for name in datasets.split(",")}
    smaller = [int(size) for size in sizes.split(",") if size]
    plan = [(split, len(split.training)) for split in splits.values()]
    for split in (splits[name] for name in curves.split(",") if name in splits):
        plan += [(split, size) for size in smaller if size < len(split.training)]

    rows, failed = [], []
    for (split, size), name in ((cell, name) for cell in plan for name in names):
        try:
            rows.append(run_cell(split, name, size, minutes, out))
        except subprocess.CalledProcessError:
            failed.append(f"{METHODS[name].label} stopped on `{split.source.name}` with {size} outlines.\n")
    cells, parts = pd.DataFrame(rows), []
    if rows:
        write_table(cells, out / "peers.csv")
        plot_error_by_size(cells, out / "peers.png")
        parts = [describe_dataset(own) for _, own in cells.groupby("dataset", sort=False)]
    write_text(out / "peers.md", text := "\n".join(parts + failed))
    if samplers:
        text += "\n" + compare_samplers(open_split(data / samplers, out), minutes, out)
        write_text(out / "peers.md", text)
    print(f"\n{text}")
    raise typer.Exit(bool(failed))


if __name__ == "__main__":
    typer.run(main)
