"""The model file: one zip of JSON and safetensors. Nothing in it is code."""

import json
import zipfile
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel
from safetensors import numpy as safetensors

from napari_alssm.errors import InputError
from napari_alssm.io.atomic import atomic_path
from napari_alssm.io.guards import check_archive

FORMAT, VERSION = "alssm-model", 1
DESCRIPTION, ARRAYS = "model.json", "arrays.safetensors"
_STORED_AS = {"template": "layout", "variance_factors": "widening"}
_STORED_AS |= {"noise_level": "grain", "noise_power": "grain_power"}


def pack(model: object) -> tuple[bytes, bytes]:
    """Nested dataclasses as JSON, in which each array is `{"$array": name}`, and those arrays."""
    arrays: dict[str, np.ndarray] = {}

    def describe(value: Any, name: str) -> Any:
        if isinstance(value, np.ndarray):
            arrays[name] = np.array(value, order="C")
            return {"$array": name}
        if isinstance(value, BaseModel):
            return value.model_dump(mode="json")
        if is_dataclass(value):
            value = {
                _STORED_AS.get(each.name, each.name): getattr(value, each.name) for each in fields(value)
            }
        if isinstance(value, dict):
            return {key: describe(item, f"{name}/{key}") for key, item in value.items()}
        if isinstance(value, tuple):
            return [describe(item, f"{name}/{index}") for index, item in enumerate(value)]
        return value.item() if isinstance(value, np.generic) else value

    description = {"format": FORMAT, "version": VERSION} | describe(model, "")
    return json.dumps(description, indent=1, sort_keys=True).encode(), safetensors.save(arrays)


def write_archive(model: object, path: str | Path) -> None:
    """Write atomically; the same model always gives the same bytes."""
    with atomic_path(Path(path)) as temporary, zipfile.ZipFile(temporary, "w") as archive:
        for name, content in zip((DESCRIPTION, ARRAYS), pack(model), strict=True):
            archive.writestr(zipfile.ZipInfo(name), content, zipfile.ZIP_DEFLATED)


def read_archive(path: Path) -> dict[str, Any]:
    """The description, with its arrays in place."""
    with zipfile.ZipFile(path) as archive:
        check_archive(path, archive)
        text = archive.read(DESCRIPTION)
        header = json.loads(text)
        if header["format"] != FORMAT:
            raise InputError(f"{path} is not a model file.")
        if header["version"] > VERSION:
            raise InputError(
                f"{path} has model format version {header['version']}, and this release reads up to "
                f"{VERSION}: upgrade napari-alssm."
            )
        arrays = safetensors.load(archive.read(ARRAYS))
    names = {stored: name for name, stored in _STORED_AS.items()}

    def restore(entry: dict[str, Any]) -> Any:
        if "$array" in entry:
            return arrays[entry["$array"]]
        return {names.get(key, key): value for key, value in entry.items()}

    return json.loads(text, object_hook=restore)
