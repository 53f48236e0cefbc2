"""The fine network: a small U-net that finds the margin and the rim in each column of a strip."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from napari_alssm.evidence.strips import SHARED_CHANNELS
from napari_alssm.evidence.unet import fold_norms, import_weights

FIRST_LAYER = "encoder.0.0.weight"


def _convolve(inputs: int, outputs: int, stride: tuple[int, int] = (1, 1), reach: int = 1) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, 3, stride, (reach, 1), (reach, 1), bias=False),
        nn.BatchNorm2d(outputs),
        nn.ReLU(inplace=True),
    )


class FineNetwork(nn.Module):
    """Maps (N, channels, columns, offsets) strips to logits over the offsets: the margin's, and the rim's."""

    def __init__(self, bones: int) -> None:
        super().__init__()
        self.encoder = nn.ModuleList([
            _convolve(SHARED_CHANNELS + bones, 16), _convolve(16, 32, (1, 2)),
            _convolve(32, 48, (2, 2)), _convolve(48, 48, (1, 2)), _convolve(48, 48, (2, 2)),
        ])  # fmt: skip
        self.context = nn.ModuleList(_convolve(48, 48, reach=reach) for reach in (1, 2))
        self.decoder = nn.ModuleList(
            [_convolve(48, 48), _convolve(48, 32), _convolve(32, 16), _convolve(16, 16)]
        )
        self.head = nn.Conv2d(16, 2, (1, 3), padding=(0, 1))
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(self, strips: Tensor) -> Tensor:
        features, stages = strips.contiguous(memory_format=torch.channels_last), []
        for encode in self.encoder:
            stages.append(features := encode(features))
        for widen in self.context:
            features = features + widen(features)
        for stage, decode in zip(stages[-2::-1], self.decoder, strict=True):
            features = decode(functional.interpolate(features, stage.shape[2:]) + stage)
        with torch.autocast(strips.device.type, enabled=False):
            return 2 * self.head(features.float())

    @torch.inference_mode()
    def predict(self, channels: np.ndarray) -> np.ndarray:
        """The (2, columns, offsets) probabilities of one strip, averaged over its two directions."""
        strip = torch.from_numpy(channels)
        forwards, backwards = self(torch.stack([strip, strip.flip(1)])).softmax(dim=-1)
        return (forwards + backwards.flip(1)).numpy() / 2


def restore_fine_network(weights: dict[str, np.ndarray]) -> FineNetwork:
    """A network ready to predict. It is so small that it stays on the CPU, at full precision."""
    network = FineNetwork(weights[FIRST_LAYER].shape[1] - SHARED_CHANNELS)
    import_weights(network, weights)
    fold_norms(network.eval())
    return network
