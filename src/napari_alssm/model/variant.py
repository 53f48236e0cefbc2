"""What a model knows of one variant of its anatomy, such as a thumb."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from napari_alssm.anatomy.definition import Anatomy
from napari_alssm.evidence.runtime import slice_head
from napari_alssm.fitting.calibration import Calibration
from napari_alssm.fitting.fine import FineStage
from napari_alssm.priors.gplvm import BoneModel
from napari_alssm.priors.pose import PosePrior
from napari_alssm.priors.template import Template
from napari_alssm.sampling.seise import SeiseModel


@dataclass(frozen=True, eq=False)
class Variant:
    """The fields of a `Model` in which the variant of this `name` differs. The networks are the model's."""

    name: str
    bones: tuple[BoneModel, ...]
    pose: PosePrior
    template: Template
    calibration: Calibration
    seise: SeiseModel
    fine: FineStage | None


def select_outputs(
    weights: dict[str, np.ndarray], anatomy: Anatomy, variant: Anatomy
) -> dict[str, np.ndarray]:
    """The weights of an anatomy's U-net, with only a variant's bones as outputs."""
    return take_outputs(weights, list(map(anatomy.bone_names.index, variant.bone_names)))


def take_outputs(weights: dict[str, np.ndarray], outputs: Sequence[int]) -> dict[str, np.ndarray]:
    """A U-net's weights with these of its bones' outputs, and then its last."""
    return slice_head(weights, [*outputs, -1])
