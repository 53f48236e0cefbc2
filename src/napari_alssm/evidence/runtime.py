"""Predicting with the networks in ONNX Runtime, which is imported some thirty times as fast as torch.

The graphs in `graphs/` hold no weights. `recipes/graphs.py` exports them from the torch modules. The weights
whose shape depends on the number of bones are inputs of a graph, and the others are filled in as it opens.
"""

import os
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
from scipy.special import softmax

from napari_alssm.evidence.interpolation import resize
from napari_alssm.threads import count_threads

# Unless this is set before its import, ONNX Runtime stores a device identifier and reports to Microsoft.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime

onnxruntime.disable_telemetry_events()  # Windows' own tracing does not read the variable
# The networks share one pool of memory. With a pool each, a whole hand takes a quarter more.
onnxruntime.create_and_register_allocator(
    onnxruntime.OrtMemoryInfo(
        "Cpu", onnxruntime.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, onnxruntime.OrtMemType.DEFAULT
    ),
    None,
)
# glibc maps each array of over 128 kB afresh, page by page, until it has once freed a larger block.
np.empty(31 * 2**20, np.uint8)

GRAPHS = Path(__file__).with_name("graphs")


class _Runner:
    """A graph with a model's weights, as `export_weights` gives them. Threads may share it."""

    graph: str
    varying: tuple[str, ...]

    def __init__(self, weights: dict[str, np.ndarray]) -> None:
        self._weights = weights

    def __getstate__(self) -> dict[str, object]:
        return {"_weights": self._weights}

    @cached_property
    def _session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = count_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        options.add_session_config_entry("session.use_env_allocators", "1")
        options.enable_mem_pattern = False  # it would keep a plan for each shape of view
        self._fixed = fixed = {  # the session may go on reading them
            name: onnxruntime.OrtValue.ortvalue_from_numpy(array.astype(np.float32))
            for name, array in self._weights.items()
            if name not in self.varying
        }
        options.add_external_initializers(list(fixed), list(fixed.values()))
        graph = (GRAPHS / self.graph).read_bytes()
        return onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])

    def _run(self, **inputs: np.ndarray) -> np.ndarray:
        varying = {name: self._weights[name].astype(np.float32) for name in self.varying}
        return self._session.run(None, inputs | varying)[0]


class UNetRunner(_Runner):
    """A trained `UNet`."""

    graph, varying = "unet.onnx", ("head.weight", "head.bias")

    def predict(self, images: np.ndarray, seen_at: tuple[int, int] | None = None) -> np.ndarray:
        """Logits (N, outputs, H, W) of standardised (N, H, W) images.

        With `seen_at`, the network gets the images enlarged to that shape.
        """
        if seen_at:  # the runtime's own bicubic resizing takes half as long as the network
            return resize(self.predict(resize(images, seen_at, cubic=True)), images.shape[1:])
        return self._run(images=np.ascontiguousarray(images[:, None], np.float32))


def slice_head(weights: dict[str, np.ndarray], outputs: Sequence[int] | np.ndarray) -> dict[str, np.ndarray]:
    """A U-net's weights with only these outputs."""
    return weights | {name: weights[name].take(outputs, axis=0) for name in UNetRunner.varying}


class FineRunner(_Runner):
    """A trained `FineNetwork`."""

    graph, varying = "fine.onnx", ("encoder.0.0.weight",)

    def predict(self, channels: np.ndarray) -> np.ndarray:
        """The (2, columns, offsets) probabilities of one strip, averaged over its two directions."""
        strips = np.array([channels, channels[:, ::-1]], np.float32)
        forwards, backwards = softmax(self._run(strips=strips), axis=-1)
        return (forwards + backwards[:, ::-1]) / 2
