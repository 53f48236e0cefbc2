"""Training the U-net within a time limit, in a way that can be repeated exactly."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from napari_alssm.evidence.unet import UNet, pick_device
from napari_alssm.training.muon import Muon
from napari_alssm.training.patches import Lesson, PatchSource

FIRST_RATES = np.minimum(np.linspace(1.4, 0.03, 20), 1)
LAST_RATES = np.linspace(0.35, 0.03, 5)

EDGE_SOFTNESS = 0.7
"""In view pixels. Soft targets keep the logits linear across an edge, which places it within a pixel."""


@dataclass(frozen=True, eq=False)
class Stage:
    """A staircase of learning rates, with the most `steps` on each stair and the most `seconds` in all.

    A stair lasts for its share of the time, so the steps taken on each are all that a repeat needs to know.
    `report` is given the share done and the loss.
    """

    rates: np.ndarray
    steps: Sequence[int]
    seconds: float
    report: Callable[[float, float], None]


def masked_loss(logits: Tensor, distances: Tensor, labelled: Tensor) -> Tensor:
    """Cross entropy over the labelled pixels alone, weighted towards each bone's edge (hand paper, §4.3)."""
    weights = 0.1 + torch.exp(-distances.abs() / 3)
    weights[:, -1] = 0.02
    weights = weights * labelled
    targets = torch.sigmoid(-distances / EDGE_SOFTNESS)
    return functional.binary_cross_entropy_with_logits(logits, targets, weights, reduction="sum") / (
        weights.sum() + 1
    )


def _pick_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def train_network(network: UNet, lessons: Sequence[Lesson], stage: Stage, seed: int) -> tuple[int, ...]:
    """Train in place, and return the steps taken on each stair."""
    device = pick_device()
    precision, source = _pick_precision(device), PatchSource(lessons, seed)
    network.to(device).train()
    named = dict(network.named_parameters())
    filters = {
        name: weight for name, weight in named.items() if weight.ndim == 4 and min(weight.shape[:2]) >= 16
    }
    encoder = Muon(
        (weight for name, weight in filters.items() if name.startswith("encoder")), 0.005, precision
    )
    decoder = Muon(
        (weight for name, weight in filters.items() if not name.startswith("encoder")), 0.01, precision
    )
    others = torch.optim.AdamW(
        [weight for name, weight in named.items() if name not in filters], betas=(0.9, 0.99)
    )

    start, taken = time.monotonic(), [0] * len(stage.rates)
    for stair, (rate, most) in enumerate(zip(stage.rates, stage.steps, strict=True)):
        while taken[stair] < most and time.monotonic() - start < stage.seconds * (stair + 1) / len(
            stage.rates
        ):
            taken[stair] += 1
            images, distances, labelled = (each.to(device) for each in source.draw())
            with torch.autocast(device.type, torch.bfloat16, enabled=precision == torch.bfloat16):
                logits = network(images)
            loss = masked_loss(logits, distances, labelled)
            network.zero_grad()
            loss.backward()
            share = float(rate) * min(sum(taken) / 20, 1)
            others.param_groups[0]["lr"] = 1.5e-3 * share
            others.step()
            encoder.step(share)
            decoder.step(share)
            stage.report(
                min(max(sum(taken) / sum(stage.steps), (time.monotonic() - start) / stage.seconds), 1),
                loss.item(),
            )
    return tuple(taken)
