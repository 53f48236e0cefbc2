"""An instance's posterior as plain arrays: all that a correction needs, so it needs no image."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from napari_alssm.evidence.edges import EdgeEvidence
from napari_alssm.evidence.view import View
from napari_alssm.fitting.fit import Fit, fit_along_normals
from napari_alssm.fitting.instance_fit import InstanceFit
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, to_complex, to_points
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.posterior import Posterior
from napari_alssm.priors.skeleton import SkeletonPrior

_EDGE_ARRAYS = ("targets", "normals", "weights", "links")


class Linearised(NamedTuple):
    """A fit, its points' `sd`, and the view that it lies in, which has no pixels."""

    fit: Fit
    sd: np.ndarray
    view: View
    seed: int
    noise_factor: float


def pack_posterior(instance_fit: InstanceFit, noise_factor: float) -> dict[str, np.ndarray]:
    """The arrays of `Instance.posterior`. Results store them, so their names and meanings are a format."""
    fit, view = instance_fit.fit, instance_fit.detection.view
    return {
        **{name: np.array([getattr(term, name) for term in fit.posterior.evidence]) for name in _EDGE_ARRAYS},
        "directions": fit.normal_profiles,
        "points": fit.points,
        "parameters": fit.laplace.parameters,
        "visible": fit.visible,
        "sd": instance_fit.draws.sd,
        "view_shape": np.array(view.shape),
        "view_pose": to_points(np.array(view.pose, complex)),
        "mirrored": np.array([view.mirrored]),
        "aspect": pixel_aspect(view.image.spacing),
        "seed": np.array([instance_fit.seed]),
        "noise_factor": np.array([noise_factor], float),
    }


def unpack_posterior(arrays: Mapping[str, np.ndarray], prior: SkeletonPrior) -> Linearised:
    """The fit again, under the `prior` of the model that made it."""
    terms = tuple(map(EdgeEvidence, *(arrays[name] for name in _EDGE_ARRAYS)))
    outlines = arrays["points"], arrays["directions"], arrays["visible"]
    fit = fit_along_normals(Posterior(prior, terms), arrays["parameters"], *outlines)
    image = Radiograph(np.empty((0, 0)), tuple(arrays["aspect"]))
    pose = Similarity(*to_complex(arrays["view_pose"]))
    view = View(image, tuple(arrays["view_shape"]), pose, bool(arrays["mirrored"][0]))
    return Linearised(fit, arrays["sd"], view, int(arrays["seed"][0]), float(arrays["noise_factor"][0]))
