"""The hand paper's cross-validation (figures 6 and 7), its objectives, and the default fit's prior.

Each DATASET is a folder with one instance on each image, or `phantoms`. A stopped run carries on.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import compress, product
from pathlib import Path
from typing import Annotated, get_args
from unittest.mock import patch

import numpy as np
import pandas as pd
import typer
from experiment import cache_table, describe_mean, open_dataset, publish, save_plot
from matplotlib.figure import Figure

from napari_alssm.evaluation.evaluate import assign_folds
from napari_alssm.evaluation.outline_error import compare_outlines
from napari_alssm.evidence.potentials import Potential
from napari_alssm.evidence.pretrained import IMAGENET
from napari_alssm.fitting.fit import find_visible
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.fitting.paper_fit import fit_generated_shape, make_potentials
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.dataset import Case
from napari_alssm.io.results import write_table
from napari_alssm.measure.joints import measure_outlines
from napari_alssm.model.model import Model
from napari_alssm.priors.gplvm import Gplvm, Kernel
from napari_alssm.priors.latent import LatentShape
from napari_alssm.threads import single_threaded_blas
from napari_alssm.training import assemble
from napari_alssm.training import train as training
from napari_alssm.training.gplvm import train_gplvm

KERNELS, POTENTIALS = get_args(Kernel), get_args(Potential)
COLOURS = dict(zip(POTENTIALS, ("tab:blue", "tab:orange", "tab:green"), strict=True))
DIMENSIONS = [1, 2, 4, 8, 12]
NO_VARIANCE = "19 without variance"


class CertainGplvm(Gplvm):
    """A GPLVM whose σ² is zero, which takes the variance term out of objective 19."""

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.predict_mean(points), np.zeros(points.shape[:-1])

    def variance_gradient(self, point: np.ndarray) -> np.ndarray:
        return np.zeros_like(point)

    @classmethod
    def of(cls, gplvm: Gplvm) -> "CertainGplvm":
        return cls(gplvm.kernel, gplvm.latent, gplvm.data, gplvm.relevance, gplvm.signal, gplvm.noise)


def swap_gplvms(model: Model, gplvms: Sequence[Gplvm]) -> Model:
    bones = tuple(replace(bone, gplvm=gplvm) for bone, gplvm in zip(model.bones, gplvms, strict=True))
    return replace(model, bones=bones)


def retrain_shapes(model: Model, kernel: Kernel, dimensions: int | None) -> Model:
    """The model with other GPLVMs of its own training shapes."""
    return swap_gplvms(model, [train_gplvm(bone.gplvm.data, kernel, dimensions) for bone in model.bones])


def fit_as_paper(
    model: Model, instance_fit: InstanceFit, potentials: np.ndarray, objective: int = 19
) -> tuple:
    """The paper's fit of this model's GPLVMs, from the pose of a fit that another model may have made."""
    shapes = tuple(LatentShape(bone.gplvm, bone.closed) for bone in model.bones)
    prior = replace(instance_fit.detection.prior, shapes=shapes)
    start = np.pad(instance_fit.detection.parameters[: prior.pose.size], (0, prior.size - prior.pose.size))
    detection = replace(instance_fit.detection, prior=prior, parameters=start)
    gplvms, gamma_squared = [bone.gplvm for bone in model.bones], model.calibration.gamma_squared
    points = fit_generated_shape(detection, model.template, gplvms, potentials, objective, gamma_squared)[0]
    return points, find_visible(detection, model.template, points, instance_fit.fit.visible)


def fit_as_default(model: Model, instance_fit: InstanceFit) -> tuple:
    """The default fit under this model's prior, on the view and the logits of another's fit."""
    seen = instance_fit.detection
    refined = model.refine(model.matcher.lay_on(seen.view, seen.inverted, seen.pixels, seen.logits))
    return (
        (refined.draws.mean, refined.draws.visible)
        if refined
        else (seen.points, 0 * instance_fit.fit.visible)
    )


def score(
    model: Model, instance_fit: InstanceFit, case: Case, points: np.ndarray, visible: np.ndarray
) -> Iterator[dict]:
    """Each bone's outline error in pixels, and each joint's absolute error of the paper's width."""
    view = instance_fit.detection.view
    image = view.image
    outlines = [
        Outline(bone.name, view.to_image(own[shown]), bone.closed)
        for bone, own, shown in zip(model.bones, points, visible.astype(bool), strict=True)
        if shown.sum() > 2
    ]
    for label in case.outlines:
        error = compare_outlines(outlines, label, image.pixels.shape, image.spacing).distance
        yield {"of": "outline", "part": label.name, "unit": "px", "error": error, "signed": np.nan}
    fitted, true = (
        measure_outlines(model.anatomy, each, spacing=image.spacing) for each in (outlines, case.outlines)
    )
    for joint in model.anatomy.joints:
        if (key := f"{joint.name}/jsw") in true:
            signed, unit = fitted.get(key, np.nan) - true[key], "mm" if image.spacing else "px"
            yield {"of": "width", "part": joint.name, "unit": unit, "error": abs(signed), "signed": signed}


@single_threaded_blas
def run_fold(cases: list[Case], held: np.ndarray, dimensions: list[int], **settings: object) -> list[dict]:
    """Train one model, sight each held-out image once, and fit it in every way."""
    with patch.object(assemble, "calibrate_seise", lambda model, *_: model):  # no sampler runs here
        model = training.train(list(compress(cases, ~held)), **settings)
    grid = {(kernel, q): retrain_shapes(model, kernel, q) for kernel, q in product(KERNELS, dimensions)}
    certain = swap_gplvms(model, [CertainGplvm.of(bone.gplvm) for bone in model.bones])
    priors = {
        "linear": retrain_shapes(model, "linear", None),
        "mean shape": swap_gplvms(model, [replace(bone.gplvm, signal=0.0) for bone in model.bones]),
    }
    about = {
        "steps": sum(model.card.steps),
        "chosen_q": np.mean([len(b.gplvm.relevance) for b in model.bones]),
    }
    rows = []
    for case in compress(cases, held):
        if (instance_fit := next(iter(model.find(case.read())), None)) is None:
            rows.append({"image": case.name, "method": "not found"} | about)
            continue
        fits = {"default": (instance_fit.draws.mean, instance_fit.draws.visible)}
        fits |= {f"default/{name}": fit_as_default(other, instance_fit) for name, other in priors.items()}
        labels = {label.name: label for label in case.outlines}
        for potential in POTENTIALS:
            fields = make_potentials(
                instance_fit.detection, potential, [labels.get(b.name) for b in model.bones]
            )
            for (kernel, q), other in grid.items():
                fits[f"{potential}/{kernel}/{q}"] = fit_as_paper(other, instance_fit, fields)
            for objective in (17, 18, 19):
                fits[f"{potential}/{objective}"] = fit_as_paper(model, instance_fit, fields, objective)
            fits[f"{potential}/{NO_VARIANCE}"] = fit_as_paper(certain, instance_fit, fields)
        for method, fit in fits.items():
            named = {"image": case.name, "method": method} | about
            rows += [named | row for row in score(model, instance_fit, case, *fit)]
    return rows


def list_contrasts(dimensions: list[int]) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each question's name, and two groups of methods: the second's mean error is taken from the first's."""

    def choose(potential: str, kernels: Sequence[str] = KERNELS, qs: Sequence[int] = dimensions) -> list[str]:
        return [f"{potential}/{kernel}/{q}" for kernel, q in product(kernels, qs)]

    low, high = min(dimensions), max(dimensions)
    for each in POTENTIALS:
        yield f"{each}: Q {high} - Q {low}", choose(each, qs=[high]), choose(each, qs=[low])
    yield "unet - hessian", choose("unet"), choose("hessian")
    yield "unet - true", choose("unet"), choose("true")
    for each in POTENTIALS:
        yield f"{each}: linear - ard", choose(each, ["linear"]), choose(each, ["ard"])
    for each, objective in product(POTENTIALS, (17, 18, NO_VARIANCE)):
        yield f"{each}: {objective} - 19", [f"{each}/{objective}"], [f"{each}/19"]
    for other in ("unet/19", "default/linear", "default/mean shape"):
        yield f"{other} - default", [other], ["default"]


def compare_in_pairs(errors: pd.DataFrame, dimensions: list[int]) -> pd.DataFrame:
    """Differences on the same images. An image counts once, with the mean of its bones or of its joints."""
    rows = []
    for (of, unit), part in errors.groupby(["of", "unit"]):
        table = part.pivot_table("error", "image", "method")
        for name, *groups in list_contrasts(dimensions):
            first, second = (table.reindex(columns=group).mean(axis=1, skipna=False) for group in groups)
            rows.append({"of": of, "unit": unit, "difference": name} | describe_mean(first - second))
    return pd.DataFrame(rows)


def summarise(errors: pd.DataFrame) -> pd.DataFrame:
    """Each method's error for each bone and joint, and for `all` of an image's together."""
    keys, rows = ["of", "unit", "part", "method"], []
    for key, part in pd.concat([errors, errors.assign(part="all")]).groupby(keys, sort=False):
        figures = describe_mean(part.groupby("image").error.mean())
        rows.append(dict(zip(keys, key, strict=True)) | figures | {"bias": part.signed.mean()})
    return pd.DataFrame(rows)


def plot_errors(summary: pd.DataFrame, dimensions: list[int], label: str) -> Figure:
    """Figure 6 or 7: a panel for each bone or joint, with the mean and its standard error against Q."""
    parts = summary[summary.part != "all"].groupby(["part", "unit"], sort=False)
    figure = Figure((1.9 + 2.5 * len(parts), 2.9), dpi=90, layout="constrained")
    for axes, ((name, unit), rows) in zip(
        figure.subplots(1, len(parts), squeeze=False)[0], parts, strict=True
    ):
        rows = rows.set_index("method")
        for potential, (kernel, style) in product(POTENTIALS, zip(KERNELS, ("o-", "s--"), strict=True)):
            line = rows.reindex([f"{potential}/{kernel}/{q}" for q in dimensions])
            look = {"color": COLOURS[potential], "markersize": 3, "linewidth": 1, "capsize": 2}
            axes.errorbar(
                dimensions, line["mean"], line.se, fmt=style, label=f"{potential}, {kernel}", **look
            )
        mean, se = rows.loc["default", ["mean", "se"]]
        axes.axhline(mean, color="black", linewidth=1, label="default fit")
        axes.axhspan(mean - se, mean + se, color="0.88", zorder=0)
        axes.set(title=name.replace("_", " "), xlabel="Q", xticks=dimensions, ylabel=f"{label} ({unit})")
        axes.set_ylim(bottom=0)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main(
    datasets: list[str],
    out: Annotated[Path, typer.Option("--out", "-o")],
    folds: int = 10,
    tests: Annotated[int | None, typer.Option(help="Test only the first so many folds.")] = None,
    steps: Annotated[int, typer.Option(help="The most steps of each fold's network.")] = 350,
    q: Annotated[list[int], typer.Option(help="A latent dimension; give it once for each.")] = DIMENSIONS,
    count: Annotated[int, typer.Option(help="How many phantoms.")] = 40,
    encoder: Annotated[str, typer.Option(help="As for training; `random` for none.")] = IMAGENET,
) -> None:
    settings = {"steps": steps, "encoder": None if encoder == "random" else encoder}
    for source in datasets:
        folder, cases = open_dataset(source, out, "finger", count, folds=folds, q=q, **settings)
        assigned = assign_folds(cases, folds)
        runs = [partial(run_fold, cases, assigned == fold, q, **settings) for fold in range(folds)[:tests]]
        tables = [
            cache_table(folder / "folds" / f"{n}.csv", run).assign(fold=n) for n, run in enumerate(runs, 1)
        ]
        errors = pd.concat(tables)
        found = errors[errors.method != "not found"]
        print(f"\n{source}: {found.image.nunique()} of {errors.image.nunique()} images were found.", end=" ")
        print(f"Steps taken: {errors.steps.min()} to {errors.steps.max()}.", end=" ")
        print(f"Mean Q chosen: {errors.chosen_q.mean():.1f}.")
        if found.empty:
            raise typer.Exit(1)
        summary = summarise(found)
        write_table(errors, folder / "errors.csv")
        write_table(summary, folder / "summary.csv")
        publish(compare_in_pairs(found, q), folder / "differences.csv")
        for of, rows in summary.groupby("of"):
            save_plot(plot_errors(rows, q, f"{of} error"), folder / f"{of}.png")


if __name__ == "__main__":
    main.__doc__ = __doc__
    typer.run(main)
