"""Plot the GPLVM's posterior variance, and the shapes along the first axis of both priors."""

import matplotlib.pyplot as plt
import numpy as np

import napari_alssm as alssm

model = alssm.load_model("knee")
femur = model.bones[0]
latent = alssm.explore_gplvm(femur.gplvm, femur.closed)
modes = alssm.explore_modes(model.seise.shapes[0], femur.shapes)

_, (plane, *panels) = plt.subplots(1, 3, figsize=(11, 4))
variance = latent.map_doubt(np.zeros(len(latent.weights)), across=0, up=1)
plane.imshow(variance, origin="lower", extent=(-latent.reach, latent.reach) * 2, cmap="cividis")
plane.plot(*latent.training[:, :2].T, "w.")
plane.set_title("posterior variance")
for panel, space, title in zip(panels, (latent, modes), ("latent dimension 1", "mode 1"), strict=True):
    for step in (-2, 0, 2):
        rows, columns = space.outline(step * np.eye(len(space.weights))[0]).T
        panel.plot(columns, -rows, label=str(step))
    panel.set(title=title, aspect="equal")
    panel.legend()
plt.show()
