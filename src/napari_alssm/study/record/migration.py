"""Bringing the record in an outline file up to today's version.

Version 0 is a file with no record, and version 1 one with the `workbench` of releases 0.1 and 0.2.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import cycle, pairwise
from pathlib import Path
from typing import Any

from napari_alssm.anatomy.infer import infer_anatomy
from napari_alssm.anatomy.reader import SHIPPED, load_anatomy
from napari_alssm.errors import InputError
from napari_alssm.geometry.outline import Outline
from napari_alssm.io.outline_json import OutlineFile
from napari_alssm.study.record.schema import VERSION

OLD_FIELDS = ("workbench", "measurements", "image_paths", "status", "message", "method", "model")
Content = dict[str, Any]

_SENTENCES = {
    r"This model's bones \(.*": "not_found failed film",
    r"The \w+ finger is missing.*": "not_found failed outline",
    r"Missing: .*": "not_found failed value",
    r"The (?P<bone>.+) was not recognised\.": "not_found review outline",
    r"The frame cuts .*": "out_of_frame review film",
    r"An epicondyle .*": "out_of_frame review value",
    r"There seems to be metal .*": "metal review film",
    r"The image's pixels .*": "coarse_pixels review film",
    r"The side is .*": "side_conflict review film",
    r"Two limbs .*": "same_side review film",
    r"Too little of the hand .*": "unsure_name review film",
    r"The bones' shapes .*": "unusual_shape review outline",
    r"The image looks .*": "unusual_image review outline",
    r"The outline of (?P<bone>.+) is [\d.]+ times .*": "uncertain_outline review outline",
    r"The sampler .*": "not_converged review value",
    r"Training did not .*": "uncalibrated review value",
    r"The bones overlap .*": "overlap review value",
    r"Medial and lateral .*": "unsided review value",
    r"This location lies .*": "off_plateau review value",
    r"The bones do not face .*": "not_facing failed value",
    r"There are too few samples .*": "no_interval review value",
    r".*": "other review outline",
}
"""How those releases worded each flag: its code, severity and scope."""


def migrate(file: OutlineFile, path: Path) -> Content:
    """The file's record, as today's schema has it."""
    content = file.extra.get("record") or file.extra.get("workbench") or {"version": 0}
    if content["version"] > VERSION or (content["version"] > 1 and "record" not in file.extra):
        raise InputError(f"{path} was written by a later release of napari-alssm: upgrade to open it.")
    for step in (_adopt_fit, _list_actions)[content["version"] :]:
        content = step(content, file)
    return content


def _adopt_fit(content: Content, file: OutlineFile) -> Content:
    """0 to 1: fitted outlines, with their rows if `alssm measure` wrote them, are the latest fit."""
    outlines = [each for each in file.outlines if each.sd is not None and not _extra(each).get("accepted")]
    if not outlines and file.extra.get("status") != "failed":
        return {}
    rows, instances = file.extra.get("measurements", []), dict[str, Content]()
    for outline in outlines:
        about = {"name": outline.instance, "message": outline.message, "anchors": [], "bones": []}
        instances.setdefault(outline.instance, about | _extra(outline))["bones"].append(vars(outline))
    for row in (row for row in rows if row["instance"]):  # a missing finger has rows but no outline
        instances.setdefault(row["instance"], row | {"name": row["instance"], "anchors": [], "bones": []})
    anatomy = (
        infer_anatomy([outlines]).model_dump()
        if outlines
        else {"name": "bones", "bones": [{"name": "bone"}], "joints": []}
    )
    result: Content = {key: str(file.extra.get(key, "")) for key in ("method", "model", "message")}
    result |= {"spacing": file.spacing, "spacing_source": file.spacing_source, "anatomy": anatomy}
    result |= {
        "version": rows[0]["version"] if rows else "",
        "measures": rows,
        "instances": instances.values(),
    }
    return {"latest": {"result": result, "automatic": None, "box": None, "anchor_bones": []}}


def _list_actions(content: Content, file: OutlineFile) -> Content:
    """1 to 2: the accepted fit, the latest one and the rejections become actions, by an unnamed reader."""
    steps: list[list[Content]] = []
    first, names = None, list[str]()
    for state in (state for state in ("accepted", "latest") if content.get(state)):
        fit = content[state]
        result = _convert_result(fit["result"], fit["anchor_bones"])
        automatic = _convert_result(fit["automatic"], []) if fit["automatic"] else result
        now = [each["name"] for each in result["instances"]]
        renamed = {name: now[0] if len(names) == len(now) == 1 else "" for name in names if name not in now}
        if first is not None or fit["box"]:
            steps.append([{"kind": "fit", "result": automatic, "box": fit["box"], "renamed": renamed}])
        first, names = first or automatic, now
        if fit["automatic"]:
            steps.append([{"kind": "correct", "result": result}])
        if state == "accepted":
            joints = [joint["name"] for joint in result["anatomy"]["joints"]] or [""]
            steps.append([{"kind": "accept", "joints": [(name, joint) for name in now for joint in joints]}])
    for each in content.get("rejected", ()):
        steps.append(
            [{"kind": "reject", "joints": [(each["instance"], each["joint"])], "text": each["reason"]}]
        )
    if "workbench" in file.extra and any(each.sd is None for each in file.outlines):
        steps.append([{"kind": "draw"}])
    actions = [action | {"step": number} for number, step in enumerate(steps, 1) for action in step]
    lists_fit = "image_paths" in file.extra or (first is not None and "workbench" not in file.extra)
    film = (
        {"spacing": file.spacing, "spacing_source": file.spacing_source}
        if "image_paths" in file.extra
        else None
    )
    return {
        "automatic": first,
        "actions": actions,
        "replaced": content.get("replaced", ()),
        "lists_fit": lists_fit,
        "film": film,
    }


def _convert_result(old: Mapping[str, Any], anchor_bones: Sequence[str | None]) -> Content:
    rows = [row for row in old["measures"] if row["instance"]]
    anatomy, instances, bones = _complete_anatomy(old["anatomy"], rows), [], list(anchor_bones)
    for entry in old["instances"]:
        flags = _parse_flags(entry["message"])
        absent = {each["name"] for each in anatomy["bones"]} - {each["name"] for each in entry["bones"]}
        lost = {flag["details"].get("bone") for flag in flags if flag["code"] == "not_found"}
        out_of_frame = sorted(absent - lost) if entry["bones"] else []
        measures = [_convert_measure(row, out_of_frame) for row in rows if row["instance"] == entry["name"]]
        # The points' bones were stored in the order of the clicks, which tells nothing across instances.
        count = len(entry["anchors"])
        named = (
            bones if count == len(bones) else bones[:1] * count if len(set(bones)) == 1 else [None] * count
        )
        curves = [bone | {"mean": bone["points"]} for bone in entry["bones"]]
        changes = {"flags": flags, "out_of_frame": out_of_frame, "anchor_bones": named, "bones": curves}
        instances.append(entry | changes | {"measures": measures or None})
    failure: Content = {
        "code": "not_found",
        "severity": "failed",
        "scope": "film",
        "details": {"text": old["message"]},
    }
    if not old["message"].startswith("This model's bones"):
        failure["code"] = "unreadable"
    new = {"anatomy": anatomy, "instances": instances, "flags": [] if instances else [failure]}
    return {"version": "0.1.0", **old, **new}


def _complete_anatomy(anatomy: Content, rows: list[Content]) -> Content:
    """An adopted fit's anatomy was guessed from its outlines, so its rows can name joints that it lacks."""
    measured = list(dict.fromkeys(row["joint"] for row in rows))
    if {joint["name"] for joint in anatomy["joints"]} >= set(measured):
        return anatomy
    names = [bone["name"] for bone in anatomy["bones"]]
    for shipped in map(load_anatomy, SHIPPED):
        if {joint.name for joint in shipped.joints} >= set(measured):
            own = (bone for joint in shipped.joints if joint.name in measured for bone in joint.bones)
            if set(names) <= set(shipped.bone_names):
                return shipped.restricted_to({*names, *own}).model_dump()
    pairs = [joint["bones"] for joint in anatomy["joints"]] or list(pairwise(names))
    return anatomy | {
        "joints": [{"name": name, "bones": bones} for name, bones in zip(measured, cycle(pairs))]
    }


def _convert_measure(row: Content, out_of_frame: list[str]) -> Content:
    flags = _parse_flags(row["message"])
    if row["message"].startswith("Missing: ") and set(row["message"][9:-1].split(" and ")) <= set(
        out_of_frame
    ):
        flags = [flags[0] | {"code": "out_of_frame", "scope": "film"}]
    return {"segment": [None] * 4} | row | {"flags": flags}


def _parse_flags(message: str) -> list[Content]:
    flags = []
    for sentence in filter(None, re.split(r"(?<=\.) (?=[A-Z])", message)):
        match, kind = next(
            (match, kind)
            for pattern, kind in _SENTENCES.items()
            if (match := re.fullmatch(pattern, sentence, re.S))
        )
        flag = dict(zip(("code", "severity", "scope"), kind.split(), strict=True))
        flags.append(flag | {"details": match.groupdict() | {"text": sentence}})
    return flags


def _extra(outline: Outline) -> Content:
    return dict(getattr(outline, "extra", {}))
