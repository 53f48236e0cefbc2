"""The colours of bones, states and plots."""

from collections.abc import Sequence

COLOURS = ("#56b4e9", "#e69f00", "#009e73", "#cc79a7", "#f0e442", "#d55e00")  # Okabe and Ito's


def bone_colour(name: str, names: Sequence[str]) -> str:
    """A bone's colour, which is the same in every layer and plot."""
    return COLOURS[(names.index(name) if name in names else len(names)) % len(COLOURS)]
