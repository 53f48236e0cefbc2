"""napari's File > Open Sample entries: simulated radiographs."""

from napari.types import FullLayerData

from napari_alssm.phantom.finger import simulate_finger
from napari_alssm.phantom.knee import simulate_knee
from napari_alssm.plugin.layers.images import radiograph_to_layer


def finger() -> list[FullLayerData]:
    """A healthy right index finger."""
    return [radiograph_to_layer(simulate_finger(side="right").image)]


def knee() -> list[FullLayerData]:
    """A healthy right knee."""
    return [radiograph_to_layer(simulate_knee(side="right").image)]
