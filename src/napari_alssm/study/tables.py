"""A cohort's CSV files, written a row at a time so that memory stays flat."""

import csv
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.io.atomic import atomic_path
from napari_alssm.io.dataset import Case
from napari_alssm.io.results import defuse_formula
from napari_alssm.study.image_rows import NUMBERS, Row

_SHARED = ("spacing_source", "side_source", "status", "message", "method", "model", "version", "review")
_SUFFIXES = dict(zip(NUMBERS, ("", "_sd", "_lower", "_upper"), strict=True))


@contextmanager
def open_table(
    path: Path, columns: Sequence[str], cases: Sequence[Case]
) -> Iterator[Callable[[Mapping[str, Any], Case], None]]:
    """Give a function that writes a row, followed by its case's cells from `cases.csv`.

    A column of `cases.csv` whose name is taken gains the prefix `case_`. The file is written atomically.
    """
    carried = list(dict.fromkeys(name for case in cases for name in case.columns))
    header = list(columns)
    for name in carried:
        label = name
        while label in header or (label != name and label in carried):
            label = f"case_{label}"
        header.append(label)
    with (
        atomic_path(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(map(defuse_formula, header))

        def write(row: Mapping[str, Any], case: Case) -> None:
            writer.writerow(map(defuse_formula, [*map(row.get, columns), *map(case.columns.get, carried)]))

        yield write


def list_joint_columns(anatomy: Anatomy) -> list[str]:
    """The columns of the table with one row for each joint."""
    measures = dict.fromkeys(name for joint in anatomy.joints for name in joint.measures)
    numbers = [name + suffix for name in measures for suffix in _SUFFIXES.values()]
    return ["image", "instance", "joint", *numbers, "unit", *_SHARED]


def gather_joints(rows: Sequence[Row]) -> Iterator[Row]:
    """One image's rows as a row for each joint. It is `ok` only if all its measures are."""
    for _, group in groupby(rows, lambda row: (row["instance"], row["joint"])):
        members = list(group)
        joint = {name: members[0][name] for name in ("image", "instance", "joint", *_SHARED)}
        statuses = {row["status"] for row in members}
        joint["status"] = statuses.pop() if len(statuses) == 1 else "review"
        joint["unit"] = next((row["unit"].rstrip("²") for row in members if row["unit"] != "1"), "")
        measures_by_message: dict[str, list[str]] = {}
        for row in members:
            joint |= {row["measure"] + suffix: row[name] for name, suffix in _SUFFIXES.items()}
            measures_by_message.setdefault(row["message"], []).append(row["measure"])
        if len(measures_by_message) > 1:
            named = (f"{', '.join(names)}: {text}" for text, names in measures_by_message.items() if text)
            joint["message"] = " ".join(named)
        yield joint
