"""The error against the number of outlined whole films, beside a pretrained U-net that gets the same time.

python benchmarks/peers/few_outlines.py DATA/clavicle DATA/clavicle-test

The last `tested` films of the second folder are the test. Training takes the first folder's, then the others.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import run_unet
import typer

import napari_alssm as alssm
from napari_alssm.evaluation.agreement import LEVELS
from napari_alssm.evaluation.outline_error import compare_outlines
from napari_alssm.io.formats.masks import fill_outline

SIDE = 256
MIRRORS = False
"""A left clavicle in a mirror is no left clavicle."""


def score(fits: list[list[alssm.Outline]], cases: list) -> list:
    return [
        compare_outlines(outlines, label, case.read().pixels.shape)
        for outlines, case in zip(fits, cases, strict=True)
        for label in case.outlines
    ]


def list_examples(cases: list) -> tuple[list[str], list[dict]]:
    """The bones' names, and each case's pixels and masks."""
    bones, examples = [each.name for each in cases[0].outlines], []
    for case in cases:
        pixels, outlines = case.read().pixels, {each.name: each for each in case.outlines}
        masks = np.array([fill_outline(outlines[name], pixels.shape) for name in bones])
        examples.append({"pixels": pixels, "masks": masks})
    return bones, examples


def outline_film(network: object, shape: tuple[int, ...], bones: list[str], image: alssm.Radiograph) -> list:
    found = run_unet.outline(network, shape, MIRRORS, bones, {"pixels": image.pixels})
    return [alssm.Outline(**each) for each in found]


def fit_unet(training: list, test: list, minutes: float) -> list[list[alssm.Outline]]:
    bones, examples = list_examples(training)
    shape = run_unet.choose_shape(examples, SIDE)
    network = run_unet.learn(examples, "pretrained", shape, MIRRORS, run_unet.count_time(minutes))
    return [outline_film(network, shape, bones, case.read()) for case in test]


def main(
    first: Path,
    second: Path,
    count: Annotated[list[int] | None, typer.Option()] = None,
    minutes: float = 3,
    tested: int = 5,
) -> None:
    cases = [*alssm.read_dataset(first), *alssm.read_dataset(second)]
    test = cases[-tested:]
    print("| Films | Error, px | Coverage | Training said, px | U-net, px |\n|---|---|---|---|---|")
    for number in count or (3, 5, 10, 20):
        training = cases[:-tested][:number]
        model = alssm.train(training, minutes=minutes)
        ours = score([model.fit(case.read()).outlines for case in test], test)
        theirs = score(fit_unet(training, test, minutes), test)
        errors = [np.mean([each.distance for each in scores]) for scores in (ours, theirs)]
        said = model.card.error
        coverage = np.mean([each.coverage[list(LEVELS).index(0.9)] for each in ours])
        print(
            f"| {number} | {errors[0]:.2f} | {coverage:.2f} | {said:.2f} | {errors[1]:.2f} |",
            flush=True,
        )


if __name__ == "__main__":
    typer.run(main)
