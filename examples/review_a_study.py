"""Do the workbench's job from a script: fit a folder, calibrate, correct, accept, reject and tabulate."""

import tempfile
from pathlib import Path

import tifffile

import napari_alssm as alssm

model = alssm.load_model("knee")
phantoms = [alssm.simulate_knee(seed) for seed in range(100, 104)]

with tempfile.TemporaryDirectory() as folder:
    for number, phantom in enumerate(phantoms):
        tifffile.imwrite(Path(folder, f"knee-{number}.tif"), phantom.image.pixels)

    study = alssm.open_study(folder)
    study.fit_remaining(model)
    print("Least certain first:", [case.name for case in study.rank_uncertain()])

    first, second, third, _ = study.cases
    study.calibrate(first, alssm.spacing_from_line([(10, 10), (10, 110)], length_mm=30))
    automatic = model.fit(study.read_image(first))
    femur = phantoms[0].outlines[0].points
    study.accept(first, model.correct(automatic, [femur[femur[:, 0].argmax()]]), automatic)

    study.reject(second, study.read(second).latest.result.instances[0].name, "tibiofemoral", "rotated")
    study.save_drawn(third, phantoms[2].outlines)

    print({name: standing.state for name, standing in study.standings.items()})
    print("Training examples:", [case.name for case in study.list_examples()])
    table = study.tabulate().query("measure == 'jsw_min_medial'")
    print(table[["image", "value", "automatic_value", "unit", "status", "accepted"]].round(2))
