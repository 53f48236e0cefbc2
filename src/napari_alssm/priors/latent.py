"""The GPLVM as a shape prior: the generated shape F, and the image's curve M that departs from it."""

from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from scipy.ndimage import gaussian_filter1d

from napari_alssm.geometry.fourier import LANDMARKS, interpolate_fourier
from napari_alssm.geometry.outline import normals
from napari_alssm.priors.gplvm import Gplvm
from napari_alssm.priors.skeleton import POINTS
from napari_alssm.threads import single_threaded_blas


@dataclass(frozen=True)
class ResidualPrior:
    """The Gaussian process by which an image's curve departs from the generated shape.

    Attributes
    ----------
    modes
        The number of its eigenfunctions that are kept.
    length
        Its correlation length, as a share of the outline.
    inflation
        Its variance over that which the GPLVM leaves of its own training shapes, which it fits better.
    least_sd
        In radii. A tighter prior cuts off the osteophytes and erosions that training happened not to hold.
    """

    modes: int = 80
    length: float = 0.03
    inflation: float = 4.0
    least_sd: float = 0.05


@cache
def upsampling_matrix(closed: bool) -> np.ndarray:
    """The (POINTS, LANDMARKS) Fourier interpolation from landmarks to an outline's points."""
    return interpolate_fourier(np.eye(LANDMARKS), closed, POINTS)


@dataclass(frozen=True, eq=False)
class LatentShape:
    """F = μ(t), the GPLVM's mean at a latent point."""

    gplvm: Gplvm
    closed: bool

    @property
    def size(self) -> int:
        return len(self.gplvm.relevance)

    def points(self, parameters: np.ndarray) -> np.ndarray:
        return upsampling_matrix(self.closed) @ self.gplvm.predict_mean(parameters).reshape(LANDMARKS, 2)

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        slopes = self.gplvm.mean_jacobian(parameters).reshape(LANDMARKS, -1)
        return (upsampling_matrix(self.closed) @ slopes).reshape(POINTS, 2, -1)


@dataclass(frozen=True, eq=False)
class ImageCurve:
    """M = F + r: a few latent dimensions cannot draw one patient's detail, so a residual r adds it.

    r lies along the normals and is smooth along the outline (Matérn 3/2). It is as large, point by point,
    as what the GPLVM leaves of its training shapes. The parameters are F's, then r's.
    """

    generated: LatentShape
    residual: ResidualPrior

    @cached_property
    @single_threaded_blas
    def _modes(self) -> np.ndarray:
        gplvm, closed = self.generated.gplvm, self.generated.closed
        upsample = upsampling_matrix(closed)
        normal = normals(upsample @ gplvm.mean.reshape(LANDMARKS, 2), closed)
        left = upsample @ (gplvm.data - gplvm.predict_mean(gplvm.latent)).reshape(-1, LANDMARKS, 2)
        variance = np.mean(np.sum(left * normal, axis=-1) ** 2, axis=0)
        variance = gaussian_filter1d(variance, 4, mode="wrap" if closed else "nearest")
        sd = np.sqrt(self.residual.inflation * variance + self.residual.least_sd**2)
        apart = np.abs(np.subtract.outer(*[np.arange(POINTS) / POINTS] * 2))
        apart = np.sqrt(3) * (np.sin(np.pi * apart) / np.pi if closed else apart) / self.residual.length
        values, vectors = np.linalg.eigh((1 + apart) * np.exp(-apart))
        kept = slice(POINTS - self.residual.modes, None)
        modes = sd[:, None] * vectors[:, kept] * np.sqrt(values[kept])
        return normal[:, :, None] * modes[:, None, ::-1]

    @property
    def size(self) -> int:
        return self.generated.size + self.residual.modes

    def points(self, parameters: np.ndarray) -> np.ndarray:
        latent, residual = parameters[: self.generated.size], parameters[self.generated.size :]
        return self.generated.points(latent) + (self._modes.reshape(2 * POINTS, -1) @ residual).reshape(-1, 2)

    def jacobian(self, parameters: np.ndarray) -> np.ndarray:
        latent = parameters[: self.generated.size]
        return np.concatenate([self.generated.jacobian(latent), self._modes], axis=-1)
