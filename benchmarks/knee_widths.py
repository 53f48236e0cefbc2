"""Knee widths against the OAI's readers, on clinic films and on phantoms: `python benchmarks/knee_widths.py`.

DATA holds the sets that recipes/README.md lists. Only their test parts are used.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import typer
from knee_mcmc import show
from matplotlib.figure import Figure
from PIL import Image
from starters import list_unseen

import napari_alssm as alssm
from napari_alssm.anatomy.definition import fixed_location
from napari_alssm.geometry.fourier import trace_curve

app = typer.Typer(help=__doc__, add_completion=False)
FEMUR_POINTS = 37
"""Of BoneFinder's 74."""
USUAL_WIDTH = 80.0
"""A clinic film has no spacing, so its femur is taken to be this many millimetres wide."""
OFF_SPINE = 0.8
"""A least width under this share of every fixed location's has left the compartment."""


def measure_bonefinder(folder: Path, cases: pd.DataFrame) -> pd.DataFrame:
    """Our measures of a spline through BoneFinder's points."""
    points, rows = pd.read_csv(folder / "bonefinder.csv", index_col="image"), []
    for name, case in cases.iterrows():
        bones = np.split(points.loc[name].to_numpy().reshape(-1, 2), [FEMUR_POINTS])
        outlines = [
            alssm.Outline(bone, trace_curve(each, False, 440), False)
            for bone, each in zip(("femur", "tibia"), bones, strict=True)
        ]
        side, spacing = {"L": "left", "R": "right"}[case.side], (case.spacing_mm,) * 2
        values = alssm.measure_outlines(
            alssm.load_anatomy("knee"), outlines, appears_as=side, spacing=spacing
        )
        rows += [(name, key.split("/")[1], value) for key, value in values.items()]
    return pd.DataFrame(rows, columns=["image", "measure", "value"])


def describe(rows: pd.DataFrame) -> pd.Series:
    """How some widths agree with their readings."""
    found, biases = rows.dropna(subset="value"), rows.groupby("measure").error.mean()
    figures = {
        "widths": len(rows),
        "with a value": len(found) / len(rows),
        "error": found.error.abs().mean(),
        "without offsets": (found.error - found.measure.map(biases)).abs().mean(),
        "worst bias": biases.abs().max(),
    }
    if "status" in rows:
        figures |= {
            "coverage": found.reading.between(found.lower, found.upper).mean(),
            "interval": (found.upper - found.lower).mean(),
            "ok": (rows.status == "ok").mean(),
            "ok, over 1 mm off": (found.error[found.status == "ok"].abs() > 1).mean(),
        }
    return pd.Series(figures)


def plot_bland_altman(methods: dict[str, pd.DataFrame], path: Path) -> None:
    figure = Figure((9, 3.6), layout="constrained")
    for axes, (name, rows) in zip(
        figure.subplots(1, 2, sharex=True, sharey=True), methods.items(), strict=True
    ):
        for part, own in rows.groupby("part"):
            axes.plot((own.value + own.reading) / 2, own.error, ".", ms=2, alpha=0.4, label=part)
        bias, reach = rows.error.mean(), 1.96 * rows.error.std()
        for level, style in ((bias, "-"), (bias - reach, "--"), (bias + reach, "--")):
            axes.axhline(level, color="black", ls=style, lw=0.8)
        axes.set(title=f"{name}: {bias:+.2f} ± {reach:.2f} mm", xlabel="Mean of the two, mm", ylim=(-4, 4))
    figure.axes[0].set_ylabel("Width less the OAI's, mm")
    figure.axes[0].legend(markerscale=5)
    figure.savefig(path, dpi=100)


@app.command()
def readers(data: Path, model: str = "knee", plot: Path | None = None, table: Path | None = None) -> None:
    """Agreement with the OAI's readings in millimetres, beside BoneFinder's. --table keeps the rows."""
    loaded, folder = alssm.load_model(model), data / "knee-oai"
    ours = pd.concat(loaded.fit(case.read()).measurements for case in list_unseen(folder / "images"))
    if table:
        ours.to_csv(table, index=False)
    cases = pd.read_csv(folder / "cases.csv", index_col="image").loc[ours.image.unique()]
    readings = pd.read_csv(folder / "widths.csv").melt("image", var_name="measure", value_name="reading")
    readings = readings.dropna().join(cases.kl_grade, on="image", how="inner")
    readings["part"] = np.where(readings.measure.between("jsw_0.5", "jsw_1"), "lateral", "medial")
    paired = {
        name: readings.merge(rows, how="left").eval("error = value - reading")
        for name, rows in (("napari-alssm", ours), ("BoneFinder", measure_bonefinder(folder, cases)))
    }
    widths = {name: rows[rows.measure.str.startswith("jsw")] for name, rows in paired.items()}
    rows = widths["napari-alssm"]
    parts = dict(list(rows.groupby("part"))) | {"grade 3 or 4": rows[rows.kl_grade >= 3]}
    thirds = pd.qcut(rows.groupby("measure").sd.rank(pct=True), 3, ["narrow", "middling", "wide"])
    parts |= {f"{name} interval": own for name, own in rows.groupby(thirds, observed=True)}
    show(pd.DataFrame({name: describe(own) for name, own in (widths | parts).items()}).T)
    by_measure = {
        name: {
            "bias": own.error.mean(),
            "error": own.error.abs().mean(),
            "r": own.value.corr(own.reading),
            "coverage": own.reading.between(own.lower, own.upper).mean(),
        }
        for name, own in paired["napari-alssm"].groupby("measure")
    }
    show(pd.DataFrame(by_measure).T)
    if plot:
        plot_bland_altman(widths, plot)


def _shrink(image: alssm.Radiograph, factor: float) -> alssm.Radiograph:
    rows, columns = (np.array(image.pixels.shape) // factor).astype(int)
    film, box = Image.fromarray(image.pixels.astype(np.float32)), (0, 0, columns * factor, rows * factor)
    return replace(image, pixels=np.array(film.resize((columns, rows), Image.Resampling.LANCZOS, box)))


@app.command()
def clinic(folder: Path, model: str = "knee", shrink: float = 2.5) -> None:
    """Statuses on whole films, where the least lateral width lies, and how a shrunken film differs."""
    loaded, knees = alssm.load_model(model), []
    for case in list_unseen(folder):
        full, small = loaded.fit(image := case.read()), loaded.fit(_shrink(image, shrink))
        others = small.measurements.set_index(["instance", "measure"]).value * shrink
        for instance in full.instances:
            rows = full.measurements.query("instance == @instance.name").set_index("measure")
            widths = rows[rows.index.str.startswith("jsw")]
            lateral = [name for name in widths.index if (fixed_location(name) or 0) > 0.5]
            moved = (others.get(instance.name, np.nan) - widths.value).dropna()
            moved *= USUAL_WIDTH / rows.value.condylar_width
            least_lateral = rows.value.jsw_min_lateral / rows.value[lateral].min()
            knees.append({
                "outlines ok": instance.status == "ok",
                "widths ok": (widths.status == "ok").mean(),
                "least lateral width on the spine": least_lateral < OFF_SPINE,
                "shrunk: difference, mm": moved.abs().mean(),
                "shrunk: bias, mm": moved.mean(),
            })  # fmt: skip
    show(pd.DataFrame(knees).astype(float).agg(["mean", "count"]).T)


@app.command()
def scatter(model: str = "knee", count: int = 24, spacing: float = 0.1) -> None:
    """The error of widths on sharp phantoms in millimetres, with the fine stage and without it."""
    loaded, rows = alssm.load_model(model), []
    simulate = {"knee": alssm.simulate_knee, "finger": alssm.simulate_finger}[loaded.anatomy.name]
    models = {"with": loaded, "without": replace(loaded, fine=None)}
    for seed in range(5000, 5000 + count):
        phantom = simulate(seed, spacing=spacing)
        for name, each in models.items():
            widths = (own for own in each.fit(phantom.image).measures if own.measure.startswith("jsw"))
            keys = {f"{own.joint}/{own.measure}": own.value for own in widths}
            rows += [(name, key, value - phantom.truth[key]) for key, value in keys.items()]
    errors = (
        pd.DataFrame(rows, columns=["fine stage", "measure", "error"])
        .groupby(["fine stage", "measure"])
        .error
    )
    table = pd.DataFrame(
        {"scatter": errors.std(), "bias": errors.mean(), "error": errors.agg(lambda each: each.abs().mean())}
    )
    show(table.groupby("fine stage").mean())


if __name__ == "__main__":
    app()
