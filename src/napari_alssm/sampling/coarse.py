"""The knee paper's first step (§3): finding the bones at low resolution, with mean shapes and no network."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from napari_alssm.detection.locate import LARGEST_SEARCH, Box
from napari_alssm.evidence.bands import Bands
from napari_alssm.evidence.view import View, pad_shape
from napari_alssm.geometry.outline import pixel_aspect
from napari_alssm.geometry.similarity import Similarity, fit_similarity, to_complex
from napari_alssm.io.radiograph import Radiograph
from napari_alssm.posterior import Posterior
from napari_alssm.priors.pose import PosePrior
from napari_alssm.priors.skeleton import SkeletonPrior
from napari_alssm.priors.template import Template
from napari_alssm.sampling.chains import State, evaluate_at
from napari_alssm.sampling.random_walk import Block, BlockChain
from napari_alssm.sampling.target import Target

COARSE_WEIGHT = 40.0
"""W of the first step: low, so that the prior matters and a chain can leave a poor mode."""
CANDIDATES, STARTS, SWEEPS = 400, 3, 40
"""For each side and polarity: draws from the prior, how many of the best start a chain, and its length."""
RECTANGLE = 0.35
"""The bones' midpoint is uniform within this share of the image's size of its centre."""
FINE_REACH = 30.0
"""In the second step it is uniform within this many view pixels of where the first left it."""


@dataclass(frozen=True, eq=False)
class Placement:
    """A coarse MAP estimate: an upright view, its bone-bright pixels, and in it the pose and its prior."""

    view: View
    inverted: bool
    pixels: np.ndarray
    pose: PosePrior
    parameters: np.ndarray
    log_density: float


def spread_position(pose: PosePrior, centre: np.ndarray, reach: np.ndarray) -> PosePrior:
    """The prior whose first two parameters, from −1 to 1, cover a rectangle."""
    return PosePrior(np.r_[centre, pose.mean[2:]], np.r_[reach, pose.sd[2:]])


def list_blocks(target: Target, shapes: list[slice], pose_sd: float) -> list[Block]:
    """The pose one parameter at a time, shapes in blocks, and brightness with contrast by Langevin steps."""
    sds = pose_sd * np.r_[10 / target.prior.pose.sd[:2], np.ones(target.prior.pose.size - 2)]
    blocks = [Block(slice(index, index + 1), sd) for index, sd in enumerate(sds)]
    blocks += [Block(where, 0.5) for where in shapes]
    return [*blocks, Block(slice(target.size - 2, target.size), pose_sd / 2, langevin=True)]


def _climb(target: Target, rng: np.random.Generator) -> State:
    """The best state that chains from the likeliest of many prior draws meet."""
    draws = rng.standard_normal((CANDIDATES, target.size)) / 2
    draws[:, :2] = rng.uniform(-1, 1, (CANDIDATES, 2))
    states = sorted((evaluate_at(target, draw) for draw in draws), key=lambda state: -state.log_density)
    blocks = list_blocks(target, [], 1.0)
    chains = [BlockChain(target, state.position, rng, blocks) for state in states[:STARTS]]
    met = (chain.step(adapt=True) for chain in chains for _ in range(SWEEPS))
    return max(met, key=lambda state: state.log_density)


def _list_views(image: Radiograph, box: Box | None, template: Template) -> Iterator[View]:
    corners = np.reshape(box or (0, 0, *np.subtract(image.pixels.shape, 1)), (2, 2)) * pixel_aspect(
        image.spacing
    )
    centre, extent = complex(to_complex(corners.mean(axis=0))), np.abs(corners[1] - corners[0]) + 1
    for scale in template.guess_scales(extent, image.spacing):
        if np.prod(extent / scale) <= 4 * LARGEST_SEARCH:
            view = View(image, pad_shape(extent / scale), Similarity(scale, centre))
            yield from (view, view.flip())


def search_coarsely(
    image: Radiograph, box: Box | None, template: Template, means: SkeletonPrior, bands: Bands, seed: int
) -> list[Placement]:
    """The best placement of each side, the likelier first. `means` has shapes with no parameters."""
    rng, best = np.random.default_rng(seed), dict[bool, Placement]()
    for view in _list_views(image, box, template):
        pixels, seen = view.render()
        prior = replace(
            means, pose=spread_position(means.pose, view.centre, RECTANGLE * np.array(view.shape))
        )
        for sign in (1, -1) if seen.any() else ():
            evidence = bands.lay_on(
                sign * pixels, template.points, template.usual, template.closed, COARSE_WEIGHT
            )
            target = Target(Posterior(prior, ()), bands=evidence, uniform_position=True)
            state = _climb(target, rng)
            if view.mirrored not in best or state.log_density > best[view.mirrored].log_density:
                best[view.mirrored] = _turn_upright(view, sign, template, target, state)
    return sorted(best.values(), key=lambda placement: -placement.log_density)


def _turn_upright(view: View, sign: int, template: Template, target: Target, state: State) -> Placement:
    change = fit_similarity(template.usual_points, target.outlines(state.position)[template.usual])
    upright, pose = view.move(change, template.shape), target.prior.pose
    centre = pose.mean[:2] + pose.sd[:2] * state.position[:2]
    pose = spread_position(pose, centre, np.full(2, FINE_REACH)).move(change.inverse())
    parameters = np.r_[0.0, 0.0, state.position[2 : pose.size]]
    return Placement(upright, sign < 0, sign * upright.render()[0], pose, parameters, state.log_density)
