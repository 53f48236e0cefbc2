"""Two U-nets under one ordinary recipe: MONAI's residual one, and a plain one on our pretrained encoder."""

import time
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import torch
from cell import Fit, run_cell
from skimage.measure import find_contours
from torch import Tensor, nn
from torch.nn import functional

from napari_alssm.evidence.pretrained import load_pretrained
from napari_alssm.evidence.unet import Encoder, pick_device, pick_precision

SIDE, BATCH = 160, 4
"""Images are resized to the area of a square of this side."""
RATES = {"monai": 4e-3, "pretrained": 2e-3}


class PretrainedUNet(nn.Module):
    """The first three stages of the ImageNet ResNet-18, and a decoder that concatenates their features."""

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        load_pretrained(self.encoder, "timm/resnet18.a1_in1k")
        self.decoder = nn.ModuleList(
            nn.Sequential(nn.Conv2d(inputs, width, 3, padding=1), nn.BatchNorm2d(width), nn.ReLU())
            for inputs, width in [(256 + 128, 96), (96 + 64, 48), (48 + 64, 24)]
        )
        self.head = nn.Conv2d(24, outputs, 3, padding=1)

    def forward(self, images: Tensor) -> Tensor:
        features, *skips = self.encoder(images.repeat(1, 2, 1, 1))[::-1]
        for skip, decode in zip(skips, self.decoder, strict=True):
            features = decode(torch.cat([resize(features, skip.shape[2:]), skip], dim=1))
        return resize(self.head(features).float(), images.shape[2:])


def build_network(variant: str, outputs: int) -> nn.Module:
    if variant == "pretrained":
        return PretrainedUNet(outputs)
    from monai.networks.nets import UNet

    return UNet(2, 1, outputs, (16, 32, 64, 128, 256), (2,) * 4, num_res_units=2, act="relu", norm="batch")


def resize(images: Tensor, shape: tuple[int, ...]) -> Tensor:
    return functional.interpolate(images, shape, mode="bilinear", antialias=shape[0] < images.shape[2])


def shrink(channels: np.ndarray, shape: tuple[int, ...]) -> Tensor:
    """(1, C, *shape) values from 0 to 1."""
    values = resize(torch.tensor(channels, dtype=torch.float32)[None], shape)
    return (values - values.min()) / (values.max() - values.min())


def augment(images: Tensor, masks: Tensor, mirrors: bool) -> tuple[Tensor, Tensor]:
    """Turn, zoom, shift and mirror; change the gamma, add noise, and sometimes invert."""
    count, _, height, width = images.shape
    angle, zoom, down, across, side, gamma, noise, polarity = 2 * torch.rand(8, count) - 1
    side = side if mirrors else side.abs()
    turn = torch.polar(torch.exp(0.15 * zoom), 0.2 * angle)
    rows = [turn.real * side.sign(), -turn.imag * height / width, 0.12 * across]
    rows += [turn.imag * side.sign() * width / height, turn.real, 0.12 * down]
    grid = functional.affine_grid(
        torch.stack(rows, 1).view(-1, 2, 3).to(images), images.shape, align_corners=False
    )
    both = functional.grid_sample(torch.cat([images, masks], 1), grid, "bilinear", "border", False)
    gamma, noise, polarity = (each.view(-1, 1, 1, 1).to(images) for each in (gamma, noise, polarity))
    images = both[:, :1] ** torch.exp(0.5 * gamma) + 0.02 * noise * torch.randn_like(images)
    return torch.where(polarity > 0.8, 1 - images, images), both[:, 1:]


def predict(network: nn.Module, images: Tensor) -> Tensor:
    images = functional.instance_norm(images).contiguous(memory_format=torch.channels_last)
    is_halved = network.training and pick_precision(images.device) == torch.bfloat16
    with torch.autocast(images.device.type, torch.bfloat16, enabled=is_halved):
        return network(images).float()


def measure_loss(logits: Tensor, masks: Tensor) -> Tensor:
    """Cross entropy plus Dice."""
    chances = logits.sigmoid()
    dice = (2 * (chances * masks).sum((2, 3)) + 1) / ((chances**2 + masks**2).sum((2, 3)) + 1)
    return functional.binary_cross_entropy_with_logits(logits, masks) + 1 - dice.mean()


def choose_shape(examples: list[dict], side: int) -> tuple[int, ...]:
    usual = np.median([each["pixels"].shape for each in examples], axis=0)
    return tuple(int(16 * round(each * side / np.sqrt(usual.prod()) / 16)) for each in usual)


def count_time(minutes: float) -> Iterator[float]:
    """The share of some minutes that has passed, until they have."""
    began = time.monotonic()
    while (done := (time.monotonic() - began) / (60 * minutes)) < 1:
        yield done


def learn(
    examples: list[dict], variant: str, shape: tuple[int, ...], mirrors: bool, schedule: Iterable[float]
) -> nn.Module:
    """A network after one step for each share of the `schedule`. It learns on a GPU if there is one."""
    torch.manual_seed(0)
    images = torch.cat([shrink(each["pixels"][None], shape) for each in examples]).to(pick_device())
    masks = torch.cat([shrink(each["masks"], shape) for each in examples]).to(images)
    network = build_network(variant, masks.shape[1]).to(images.device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), betas=(0.9, 0.99), fused=True)
    for done in schedule:
        optimiser.param_groups[0]["lr"] = RATES[variant] * min(done / 0.05, 1 - done)
        chosen = torch.randperm(len(examples))[:BATCH]
        batch, targets = augment(images[chosen], masks[chosen], mirrors)
        optimiser.zero_grad()
        measure_loss(predict(network, batch), targets).backward()
        optimiser.step()
    return network.cpu().eval()


@torch.inference_mode()
def outline(
    network: nn.Module, shape: tuple[int, ...], mirrors: bool, bones: list[str], example: dict
) -> list[dict]:
    """Each bone's longest contour. With `mirrors`, the image and its mirror image are averaged."""
    image = shrink(example["pixels"][None], shape)
    plain, *mirrored = predict(network, torch.cat([image, image.flip(3)]) if mirrors else image).split(1)
    logits = resize(plain + sum(each.flip(3) for each in mirrored), example["pixels"].shape)[0].numpy()
    return [
        {"name": name, "points": max(contours, key=len)[:-1] - 1, "closed": True}
        for name, each in zip(bones, logits, strict=True)
        if (contours := find_contours(np.pad(each, 1, constant_values=-9), 0))
    ]


def train(task: dict, examples: list[dict], variant: str) -> Fit:
    shape = choose_shape(examples, SIDE)
    network = learn(examples, variant, shape, True, count_time(task["minutes"]))
    return partial(outline, network, shape, True, task["bones"])


if __name__ == "__main__":
    run_cell(train)
