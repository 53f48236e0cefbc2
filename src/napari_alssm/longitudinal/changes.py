"""Each joint's change from its subject's baseline visit."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any

from napari_alssm.io.dataset import Case
from napari_alssm.quality.flags import Flag, tabulate_flags
from napari_alssm.result import INTERVAL_SDS

Row = dict[str, Any]
"""A row of the measurements, with None for a missing number, its `flags`, and any stated `side`."""

COLUMNS = (
    "image", "baseline_image", "baseline_visit", "instance", "joint", "measure", "baseline_value", "value",
    "change", "sd", "lower", "upper", "exceeds_noise", "unit", "spacing_source", "status", "message",
    "method", "model", "flag_codes",
)  # fmt: skip
COMPARABLE = ("unit", "spacing_source", "model", "method", "version")
"""Values that differ in any of these are never pooled or subtracted."""

_BASELINES = ("baseline", "bl", "base", "pre", "preop", "before")
_NUMBER = re.compile(r"(?<![\w.])-?\d+(?:\.\d+)?|\d+(?:\.\d+)?")


def group_visits(cases: Sequence[Case]) -> list[list[int]]:
    """The positions of the cases of each subject and `site` that has a `visit`."""
    groups = defaultdict(list)
    for number, case in enumerate(cases):
        if case.subject and _visit(case):
            groups[case.subject, case.columns.get("site", "").lower()].append(number)
    return list(groups.values())


def find_baseline(visits: Collection[str]) -> str | None:
    """The first of some visits, in lower case; None if their names do not show it.

    That is one named as a baseline; else the least of names that differ in one number (`0`, `12`; `V00`,
    `V03`), or in a date that starts with the year.
    """
    named = [visit for visit in visits if re.sub(r"\W", "", visit) in _BASELINES]
    if len(visits) == 1 or named:
        return next(iter(named or visits)) if len(named) < 2 else None
    if all(re.match(r"\d{4}[-/.]\d\d?(?!\d)", visit) for visit in visits):
        return min(visits, key=lambda visit: [int(part) for part in re.findall(r"\d+", visit)])
    patterns = {_NUMBER.sub("#", visit).replace(" ", "").removesuffix("s") for visit in visits}
    if len(patterns) == 1 and patterns.pop().count("#") == 1:
        return min(visits, key=lambda visit: float(_NUMBER.findall(visit)[0]))
    return None


def list_changes(series: Sequence[tuple[Case, Sequence[Row]]]) -> Iterator[tuple[Row, Case]]:
    """A row for each measure of each later visit of one subject; a `failed` one where none can be given."""
    found: dict[tuple[str, ...], list[tuple[Case, Row]]] = defaultdict(list)
    for case, rows in series:
        for row in rows:
            found[_visit(case), *_identify(row)].append((case, row))
    for case, rows in series:
        for row in rows:
            side = _identify(row)[0] or case.side
            # The first visit at which this side may have been imaged, whether or not that image failed.
            visits = {_visit(each): each for each, _ in series if not side or each.side in (None, side)}
            first = find_baseline({*visits, _visit(case)})
            if first == _visit(case):
                continue
            change = {
                name: row[name]
                for name in (*COLUMNS, *COMPARABLE)
                if name in row and name not in ("sd", "lower", "upper")
            }
            baselines = found.get((first or "", *_identify(row)), [])
            if first is not None:
                change["baseline_visit"] = visits[first].columns["visit"]
            if len(baselines) == 1:
                change |= {"baseline_image": baselines[0][0].name}
            repeated = len(found[_visit(case), *_identify(row)]) > 1
            if flags := _explain_no_change(row, first, [each for _, each in baselines], repeated):
                yield change | tabulate_flags(flags), case
            else:
                yield change | _subtract(row, baselines[0][1]), case


def _visit(case: Case) -> str:
    return case.columns.get("visit", "").lower()


def _identify(row: Row) -> tuple[str, str, str, str]:
    """Side, instance, joint and measure: what makes two rows the same measure of the same joint."""
    named = row["instance"].partition("-")[0]
    side = named if named in ("left", "right") else row["side"] or ""
    return side, row["instance"], row["joint"], row["measure"]


def _explain_no_change(row: Row, first: str | None, baselines: Sequence[Row], repeated: bool) -> list[Flag]:
    if row["value"] is None:
        return [replace(flag, severity="failed", details={"text": flag.message}) for flag in row["flags"]]
    if first is None:
        return [Flag("unclear_order", "failed", "value")]
    if len(baselines) > 1 or repeated:
        return [Flag("repeated_visit", "failed", "value")]
    if not baselines or baselines[0]["value"] is None:
        return [Flag("no_baseline", "failed", "value")]
    before = baselines[0]
    differences = " and ".join(
        f"{key} ({before[key] or 'none'}, {row[key] or 'none'})"
        for key in COMPARABLE
        if before[key] != row[key]
    )
    return [Flag("not_comparable", "failed", "value", {"differences": differences})] if differences else []


def _subtract(row: Row, before: Row) -> Row:
    """The two errors are taken as independent, so their variances add."""
    change = row["value"] - before["value"]
    numbers = {"baseline_value": before["value"], "change": change}
    if row["sd"] is not None and before["sd"] is not None:
        sd = math.hypot(row["sd"], before["sd"])
        reach = INTERVAL_SDS * sd
        numbers |= {"sd": sd, "lower": change - reach, "upper": change + reach}
        numbers["exceeds_noise"] = abs(change) > reach
    earlier = [replace(flag, details={"text": f"At baseline: {flag.message}"}) for flag in before["flags"]]
    in_pixels = [Flag("no_spacing", scope="value")] * row["unit"].startswith("px")
    return numbers | tabulate_flags([*row["flags"], *earlier, *in_pixels])
