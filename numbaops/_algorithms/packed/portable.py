"""A weight as GGUF's rows of bytes: little-endian floats, or blocks that start with their scale."""

from collections.abc import Iterator

import numpy as np

from .formats import PANEL, Format


def _fields(rows: np.ndarray, data: np.ndarray, format: Format) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Views of each field of each strip, in `rows` and in `data`, as ``(outputs, steps, elements)``."""
    for top, strip in zip(range(0, len(rows), format.width), data):
        part = rows[top : top + format.width]
        blocks = part.reshape(len(part), len(strip), format.block_bytes)
        if format.is_quantized:
            words, scales = np.split(strip, [4 * format.words * format.width], axis=1)
            fields = [(blocks[..., :2], scales, 2), (blocks[..., 2:], words, 4)]
        else:
            fields = [(blocks, strip, format.block_bytes)]
        for own, packed, size in fields:
            by_output = packed.view(f"u{size}").reshape(len(strip), own.shape[2] // size, format.width)
            yield own.view(f"<u{size}"), by_output.transpose(2, 0, 1)[: len(part)]


def from_rows(rows: np.ndarray, data: np.ndarray, format: Format) -> None:
    """Fill the strips `data` from C-contiguous `rows`."""
    data[-PANEL // format.width :] = 0
    for own, packed in _fields(rows, data, format):
        packed[...] = own


def to_rows(data: np.ndarray, outputs: int, format: Format) -> np.ndarray:
    rows = np.empty((outputs, data.shape[1] * format.block_bytes), np.uint8)
    for own, packed in _fields(rows, data, format):
        own[...] = packed
    return rows
