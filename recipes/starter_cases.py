"""The cases that a starter model learns from: model-labelled radiographs, and widely varied phantoms."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from knee_margins import move_to_margins
from sources import CLINIC, HANDS, KNEES, OAI, read_outlines

import napari_alssm as alssm
from napari_alssm.io.dataset import Case

SPACINGS = {"knee": (0.1, 0.5), "finger": (0.13, 0.3)}
FLEXED = "images/IMG0002315.jpg"
"""Its phalanges cannot be seen, and a metacarpal alone does not say which way the finger points."""
HELD_OUT_HANDS = "images/IMG0000214.jpg", "images/IMG0000252.jpg"
GAPS = {"knee": (-0.3, 8.0), "finger": (0.1, 2.4)}


def _label_knees(case: Case) -> Case:
    """The case with each knee's first outlines, a femur and then a tibia, moved on to the margins."""
    pixels, outlines = case.read().pixels, []
    for femur, tibia in zip(case.outlines[::2], case.outlines[1::2], strict=True):
        *bones, rim = move_to_margins(pixels, femur, tibia, case.side or femur.instance)
        outlines += bones if case.path.match(f"{KNEES}/*") else [*bones, rim]  # CLAHE makes rims of noise
    return replace(case, outlines=tuple(outlines))


def list_knees(data: Path) -> tuple[list[Case], set[Path]]:
    """The labelled knees, and those of them to calibrate on."""
    held = read_outlines("oai-held-out", "oai", "calibration")
    cases = [
        Case(data / CLINIC / name, each) for name, each in read_outlines("clinic-outlines", "clinic").items()
    ]
    crops = {OAI: read_outlines("oai-outlines", "oai") | held, KNEES: read_outlines("knee-outlines", "knee")}
    for folder, labels in crops.items():
        table = pd.read_csv((data / folder).parent / "cases.csv", index_col="image")
        for name, outlines in labels.items():
            side, spacing = {"L": "left", "R": "right"}[table.side[name]], table.loc[name].get("spacing_mm")
            cases.append(Case(data / folder / name, outlines, side, spacing_mm=spacing))
    return list(map(_label_knees, cases)), {data / OAI / name for name in held}


def list_hands(data: Path) -> tuple[list[Case], set[Path]]:
    """The labelled hands, and those of them to calibrate on."""
    hands = read_outlines("hand-outlines", "hand")
    cases = [Case(data / HANDS / name, outlines) for name, outlines in hands.items() if name != FLEXED]
    return cases, {data / HANDS / name for name in HELD_OUT_HANDS}


def list_phantoms(folder: Path, kind: str, count: int, seed: int) -> list[Case]:
    """Phantoms that each have an exposure of their own. They are written once, and then read."""
    cases = []
    for number, rng in enumerate(np.random.default_rng(seed).spawn(count)):
        options = {
            "spacing": np.exp(rng.uniform(*np.log(SPACINGS[kind]))),
            "blur": rng.uniform(0.4, 1.3),
            "noise": rng.uniform(0.02, 0.2),
            "soft_tissue": rng.uniform(0.5, 2.5),
            "texture": rng.uniform(0.4, 2),
            "log_mapped": rng.random() < 0.5,
        }
        if kind == "knee":
            options["frame"] = rng.uniform(96, 112), rng.uniform(100, 130)
            options["rim"] = 1 + 6 * rng.random() ** 2
        own = folder / f"{kind}-{seed}-{number}"
        if not (own / "cases.csv").exists():
            alssm.write_phantoms(
                own, kind, 1, 1000 * seed + number, gap_range=GAPS[kind], rims=True, **options
            )
        cases += alssm.read_dataset(own)
    return cases
