"""The demo's window."""

import napari

from napari_alssm.plugin.layers import result_layers
from napari_alssm.plugin.layers.overlay import set_visible
from napari_alssm.plugin.layers.show import show
from napari_alssm.plugin.state.session import Session
from napari_alssm.study.demo import Demo
from napari_alssm.study.record.record import ImageRecord


def open_demo(demo: Demo, viewer: napari.Viewer) -> None:
    """Show a demo's outlines and samples, beside the Fit panel with its table."""
    show(demo.result, viewer, demo.image)
    viewer.window.add_plugin_dock_widget("napari-alssm", "Fit")
    session = Session.of(viewer)
    session.update(model=demo.model, model_name=demo.model.anatomy.name, model_is_suggested=True)
    session.show(ImageRecord(image=demo.result.image, automatic=demo.result))
    set_visible(session.overlay.layers[result_layers.SAMPLES], True)
