"""The U-net: a ResNet-18's first three stages, and a light decoder with one logit per bone."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval


def _convolve(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, padding=dilation, dilation=dilation, bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


def _double(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2, mode="bilinear")


def _resize(logits: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Bilinear, a channel at a time: torch has another kernel for three channels on one thread.

    Its last digits differ, and bfloat16 would magnify them in the next view to a hundredth of a pixel.
    """
    planes = logits.contiguous().flatten(0, 1)[:, None]
    return functional.interpolate(planes, shape, mode="bilinear").unflatten(0, logits.shape[:2])[:, :, 0]


def _halve(features: Tensor) -> Tensor:
    """ResNet's max pooling. torch's own also finds where each maximum lay, which only training needs."""
    if features.requires_grad:
        return functional.max_pool2d(features, 3, 2, 1)
    for _ in range(2):
        even, odd = features[:, :, ::2], features[:, :, 1::2]
        features = torch.maximum(even, odd)
        torch.maximum(features[:, :, 1:], odd[:, :, :-1], out=features[:, :, 1:])
        features = features.transpose(2, 3)
    return features


class _Residual(nn.Module):
    """A ResNet basic block, with the parameter names of the published weights."""

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample: nn.Module = nn.Identity()
        if stride > 1:
            self.downsample = nn.Sequential(
                nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)
            )

    def forward(self, features: Tensor) -> Tensor:
        change = self.bn2(self.conv2(self.bn1(self.conv1(features)).relu_()))
        return (change + self.downsample(features)).relu_()


class Encoder(nn.Module):
    """ResNet-18 up to its third stage, on two channels: the image, and its local contrast."""

    def __init__(self) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(2, 64, 7, 2, 3, bias=False)
        self.bn1 = nn.BatchNorm2d(64)
        self.layer1 = nn.Sequential(_Residual(64, 64), _Residual(64, 64))
        self.layer2 = nn.Sequential(_Residual(64, 128), _Residual(128, 128))
        self.layer3 = nn.Sequential(_Residual(128, 256), _Residual(256, 256))

    def forward(self, channels: Tensor) -> list[Tensor]:
        stages = [self.bn1(self.conv1(channels)).relu_()]
        features = _halve(stages[0])
        for layer in (self.layer1, self.layer2, self.layer3):
            features = layer(features)
            stages.append(features)
        return stages


def add_local_contrast(images: Tensor) -> Tensor:
    """(N, 1, H, W) standardised images with a second channel: each pixel's z-score in its neighbourhood."""
    moments = functional.avg_pool2d(torch.cat([images, images**2], dim=1), 8)
    moments = functional.avg_pool2d(moments, 5, 1, 2, count_include_pad=False)
    mean, square = functional.interpolate(moments, scale_factor=8, mode="bilinear").split(1, dim=1)
    return torch.cat([images, (images - mean) * torch.rsqrt((square - mean**2).clamp(min=0) + 0.01)], dim=1)


class UNet(nn.Module):
    """Maps (N, 1, H, W) standardised images to (N, outputs, H, W) logits.

    H and W are multiples of 16. The outputs are independent, so bones may overlap.
    """

    def __init__(self, outputs: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.lateral = nn.ModuleList(
            nn.Conv2d(inputs, width, 1) for inputs, width in [(256, 96), (128, 96), (64, 64), (64, 32)]
        )
        self.context = nn.ModuleList(_convolve(96, 96, dilation) for dilation in (2, 4))
        self.decoder = nn.ModuleList([_convolve(96, 64), _convolve(64, 32), _convolve(32, 16)])
        self.head = nn.Conv2d(16, outputs, 1)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, images: Tensor) -> Tensor:
        channels = add_local_contrast(images).to(
            self.encoder.conv1.weight.dtype, memory_format=torch.channels_last
        )
        stages = self.encoder(channels)[::-1]
        features = self.lateral[0](stages[0])
        for widen in self.context:
            features = features + widen(features)
        for stage, lateral, decode in zip(stages[1:], self.lateral[1:], self.decoder, strict=True):
            features = decode(_double(features) + lateral(stage))
        # On one thread, torch rounds differently in a 1 × 1 convolution, as it does in `_resize`.
        with torch.autocast(images.device.type, enabled=False):
            logits = functional.linear(
                features.float().movedim(1, -1), self.head.weight.flatten(1), self.head.bias
            )
        return _resize(4 * logits.movedim(-1, 1), images.shape[2:])

    @torch.inference_mode()
    def predict(self, images: np.ndarray, seen_at: tuple[int, int] | None = None) -> np.ndarray:
        """Logits (N, outputs, H, W) of standardised (N, H, W) images.

        With `seen_at`, the network gets the images enlarged to that shape.
        """
        batch = torch.from_numpy(np.ascontiguousarray(images[:, None], np.float32)).to(
            self.head.weight.device
        )
        if seen_at:
            batch = functional.interpolate(batch, seen_at, mode="bicubic")
        logits = self(batch)
        if seen_at:
            logits = _resize(logits, images.shape[1:])
        return logits.cpu().numpy()


def pick_device() -> torch.device:
    """CUDA or MPS where there is one, else the CPU."""
    return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")


def pick_precision(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has it."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float32
    return torch.bfloat16 if device.type == "cpu" and torch.cpu._is_avx512_bf16_supported() else torch.float32


def export_weights(network: UNet) -> dict[str, np.ndarray]:
    """The weights as float16 arrays."""
    weights = network.state_dict().items()
    return {
        name: tensor.cpu().half().contiguous().numpy()
        for name, tensor in weights
        if tensor.is_floating_point()
    }


def import_weights(network: UNet, weights: dict[str, np.ndarray]) -> None:
    """The inverse of `export_weights`."""
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()})


def _fold_norms(network: UNet) -> None:
    """Merge each batch normalisation into the convolution before it, to spare a pass over the features."""
    for module in list(network.modules()):
        for (name, layer), (norm_name, norm) in pairwise(list(module.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(module, name, fuse_conv_bn_eval(layer, norm))
                setattr(module, norm_name, nn.Identity())


def restore_unet(weights: dict[str, np.ndarray], precision: torch.dtype | None = None) -> UNet:
    """A network ready to predict, from `export_weights`; by default in the hardware's fastest precision."""
    network, device = UNet(len(weights["head.bias"])), pick_device()
    import_weights(network, weights)
    _fold_norms(network.eval())
    for part in (network.encoder, network.lateral, network.context, network.decoder):
        part.to(precision or pick_precision(device))
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
