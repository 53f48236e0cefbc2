"""Which side of the patient an instance is, from what is stated and what the shape shows."""

from typing import NamedTuple

from napari_alssm.geometry.outline import Side
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.quality.flags import Flag


class SideVerdict(NamedTuple):
    side: Side | None
    source: str
    appears_as: Side | None
    flags: tuple[Flag, ...] = ()


def settle_side(image: Radiograph, appears_as: Side | None) -> SideVerdict:
    """A stated side wins over the display convention; `appears_as` is None if the model cannot tell sides.

    A shape cannot tell a right limb from a flipped left one, so a conflict is for a person to settle.
    """
    conflicts = [{"text": image.side_conflict}] if image.side_conflict else []
    if appears_as is not None and image.side is None:
        return SideVerdict(appears_as, "convention", appears_as)
    if appears_as is not None and image.side != appears_as:
        conflicts.append({"side": str(image.side), "source": image.side_source, "appears_as": appears_as})
    flags = tuple(Flag("side_conflict", "review", "film", details) for details in conflicts)
    return SideVerdict(image.side, image.side_source, appears_as, flags)
