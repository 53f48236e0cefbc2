"""Open the workbench on a folder of simulated knees, with a model to try every step with."""

import tempfile
from pathlib import Path

import napari
from small_model import load_or_train

import napari_alssm as alssm

model = load_or_train()
with tempfile.TemporaryDirectory() as scratch:
    folder = alssm.write_phantoms(Path(scratch, "knees"), "knee", 10, seed=100)
    for labels in sorted(folder.rglob("*.outlines.json"))[:5]:  # half are left for you to outline or fit
        labels.unlink()
    model.save(folder / "knee.alssm")

    _, workbench = napari.Viewer().window.add_plugin_dock_widget("napari-alssm", "Workbench")
    workbench.navigator.open_study(folder)
    napari.run()
