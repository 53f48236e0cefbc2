"""A pydicom decoding plugin on imagecodecs, which covers every common compression under a BSD licence.

pydicom looks up `DECODER_DEPENDENCIES`, `is_available` and the decoding function in this module by name.
"""

import struct
from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels import get_decoder
from pydicom.pixels.decoders.base import DecodeRunner

from napari_alssm.threads import count_threads

PLUGIN = "napari-alssm"
_CODECS = {
    uid.JPEGBaseline8Bit: "jpeg8_decode",
    uid.JPEGExtended12Bit: "jpeg8_decode",
    uid.JPEGLossless: "jpeg8_decode",
    uid.JPEGLosslessSV1: "jpeg8_decode",
    uid.JPEGLSLossless: "jpegls_decode",
    uid.JPEGLSNearLossless: "jpegls_decode",
    uid.JPEG2000Lossless: "jpeg2k_decode",
    uid.JPEG2000: "jpeg2k_decode",
    uid.HTJ2KLossless: "jpeg2k_decode",
    uid.HTJ2KLosslessRPCL: "jpeg2k_decode",
    uid.HTJ2K: "jpeg2k_decode",
}
_LOSSY = {uid.JPEGExtended12Bit, uid.JPEGLSNearLossless, uid.JPEG2000, uid.HTJ2K}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def is_available(syntax: str) -> bool:
    """Whether this plugin decodes a transfer syntax."""
    return syntax in _CODECS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytes:
    """One frame's samples, interleaved, at the header's BitsAllocated."""
    syntax = runner.transfer_syntax
    codec = _CODECS[syntax]
    options: dict[str, Any] = {}
    if codec == "jpeg8_decode" and runner.samples_per_pixel == 3:
        # pydicom converts the colours that the header names, so the codec must leave them as stored.
        options = {"colorspace": "RGB", "outcolorspace": "RGB"}
    # A stream can claim a far larger frame than the header, which is what the size limit saw.
    if codec == "jpeg2k_decode":
        _check_jpeg2000_size(source, runner)
        options["numthreads"] = count_threads()  # decoding takes longer than the fit
    elif source.find(b"\xff\xd9", _find_scan(source)) < 0:  # libjpeg would fill in the rest with grey
        raise ValueError("the stream has no end marker")
    else:
        options["out"] = bytearray(2 * runner.rows * runner.columns * runner.samples_per_pixel)
    frame = getattr(imagecodecs, codec)(source, **options)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the frame is not the size that the header states")
    if syntax in _LOSSY and runner.pixel_representation == 0 and frame.dtype.kind == "u":
        # Ringing overshoots BitsStored, and masking the unused bits would wrap it to black.
        np.minimum(frame, min(2**runner.bits_stored - 1, np.iinfo(frame.dtype).max), out=frame)
    runner.set_option("planar_configuration", 0)
    return frame.astype(f"<{frame.dtype.kind}{runner.bits_allocated // 8}", copy=False).tobytes()


def choose_plugin(syntax: uid.UID, samples: int) -> str:
    """The name to pass to pydicom as `decoding_plugin`; empty where its own decoders serve."""
    # Pillow is the better judge of a baseline JPEG's colours, but takes no grey one under 16 bits.
    return PLUGIN if is_available(syntax) and (samples == 1 or syntax != uid.JPEGBaseline8Bit) else ""


def _find_scan(source: bytes) -> int:
    """Where the first scan starts. The segments before it can hold a thumbnail, with its own end marker."""
    place = source.index(b"\xff\xd8") + 2
    while source[place + 1] != 0xDA:
        place += 1 if source[place + 1] == 0xFF else 2 + int.from_bytes(source[place + 2 : place + 4])
    return place


def _check_jpeg2000_size(source: bytes, runner: DecodeRunner) -> None:
    """Compare the codestream's SIZ segment (ISO/IEC 15444-1 A.5.1) with the header."""
    right, bottom, left, top = struct.unpack_from(">4I", source, source.index(b"\xff\x4f\xff\x51") + 8)
    if (bottom - top, right - left) != (runner.rows, runner.columns):
        raise ValueError("the codestream is not the size that the header states")


for _syntax in _CODECS:
    get_decoder(_syntax).add_plugin(PLUGIN, (__name__, "decode_frame"))
