"""What a run of a sampler is asked for."""

from dataclasses import dataclass
from typing import Literal

PriorChoice = Literal["pdm", "gplvm"]
EvidenceChoice = Literal["network", "bands", "both"]


@dataclass(frozen=True)
class SamplerSettings:
    """`method` names the run in results and calibrations. `draws` is each chain's budget, or None."""

    method: str
    prior: PriorChoice
    evidence: EvidenceChoice
    draws: int | None
    seed: int
