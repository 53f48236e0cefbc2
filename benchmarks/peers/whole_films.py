"""The time of a whole film, beside U-nets that are trained at several resolutions.

python benchmarks/peers/whole_films.py DATA/clavicle DATA/clavicle-test -o OUT

The first folder trains and the second tests. OUT keeps what was trained, so a second run only times it.
Every method predicts on the CPU, from pixels in memory to outlines.
"""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import run_unet
import torch
import typer
from few_outlines import MIRRORS, list_examples, outline_film, score
from safetensors.numpy import load_file, save_file

import napari_alssm as alssm
from napari_alssm.evidence.unet import export_weights, import_weights

SIDES = [128, 256, 384]


def prepare_unet(training: list, side: int, steps: int, out: Path) -> Callable:
    bones, examples = list_examples(training)
    shape, path = run_unet.choose_shape(examples, side), out / f"unet-{side}-{steps}.safetensors"
    if not path.exists():
        schedule = np.arange(steps) / steps
        save_file(export_weights(run_unet.learn(examples, "pretrained", shape, MIRRORS, schedule)), path)
    network = run_unet.build_network("pretrained", len(bones)).eval()
    import_weights(network, load_file(path))
    return partial(outline_film, network.to(memory_format=torch.channels_last), shape, bones)


def prepare_model(training: list, minutes: float, out: Path) -> Callable:
    if not (path := out / f"model-{minutes:g}min.alssm").exists():
        alssm.train(training, minutes=minutes).save(path)
    model = alssm.load_model(path)
    return lambda image: model.fit(image).outlines


def try_method(fit: Callable, test: list) -> tuple[float, float]:
    """The mean outline error, and the median seconds of a film."""
    fits, seconds = [], []
    for image in (case.read() for case in test):
        began = time.perf_counter()
        fits.append(fit(image))
        seconds.append(time.perf_counter() - began)
    return np.mean([each.distance for each in score(fits, test)]), np.median(seconds)


def main(
    first: Path,
    second: Path,
    out: Annotated[Path, typer.Option("--output", "-o")],
    side: Annotated[
        list[int], typer.Option(help="The size that a U-net sees; give it once for each.")
    ] = SIDES,
    steps: Annotated[int, typer.Option(help="Of each U-net.")] = 2000,
    minutes: Annotated[float, typer.Option(help="Our training time.")] = 3,
) -> None:
    training, test = alssm.read_dataset(first), alssm.read_dataset(second)
    out.mkdir(parents=True, exist_ok=True)
    methods = {f"U-net at {each} px": prepare_unet(training, each, steps, out) for each in side}
    methods["napari-alssm"] = prepare_model(training, minutes, out)
    print("| Method | Outline error, px | A film, s |\n|---|---|---|")
    for name, fit in methods.items():
        print("| {} | {:.2f} | {:.3f} |".format(name, *try_method(fit, test)), flush=True)


if __name__ == "__main__":
    typer.run(main)
