"""The choices of `Model.sample`."""

from typing import Literal

SamplePreset = Literal["default", "seise"]
PriorChoice = Literal["pdm", "gplvm"]
EvidenceChoice = Literal["network", "bands", "both"]

PRESETS: dict[str, tuple[PriorChoice, EvidenceChoice]] = {
    "default": ("gplvm", "network"),
    "seise": ("pdm", "bands"),
}
