"""Fit a model to a radiograph, and show the result in napari."""

import napari
from small_model import load_or_train

import napari_alssm as alssm

phantom = alssm.simulate_knee(seed=100)
result = load_or_train().fit(phantom.image)

table = result.measurements
table["truth"] = [
    phantom.truth[f"{joint}/{name}"] for joint, name in zip(table.joint, table.measure, strict=True)
]
print(
    table[["measure", "value", "lower", "upper", "truth", "unit", "status"]].round(2).to_string(index=False)
)

alssm.show(result, napari.Viewer(), phantom.image)
napari.run()
