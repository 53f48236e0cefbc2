"""Look at the evidence: each bone's probability, the edge map, and the hand paper's three potentials."""

import napari

import napari_alssm as alssm

phantom = alssm.simulate_knee(seed=100)
maps = alssm.load_model("knee").edge_maps(phantom.image, truth=phantom.outlines)

viewer = napari.Viewer()
viewer.add_image(phantom.image.pixels, name="radiograph")
for data, options, _ in alssm.maps_to_layers(maps, phantom.image.pixels.shape):
    viewer.add_image(data, **options)
napari.run()
