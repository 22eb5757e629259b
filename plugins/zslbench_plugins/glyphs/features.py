"""Gradient-direction histograms of 32 x 32 glyphs."""

import numpy as np
from numpy.typing import NDArray

_CELLS = 8
_AT_ONCE = 64  # images, whose planes then stay in the cache


def direction_histograms(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    """(n, 32, 32) images to (n, 512) features: 8 directions in each of 8 x 8 overlapping cells.

    Each Sobel gradient is split between its nearest axis and its nearest diagonal, which needs no
    angles. All sums are of whole numbers, so every machine gets the same bits, and so the same digest.
    """
    return np.concatenate([_histograms(images[at : at + _AT_ONCE]) for at in range(0, len(images), _AT_ONCE)])


def _histograms(images: NDArray[np.uint8]) -> NDArray[np.float32]:
    padded = np.pad(images.astype(np.int16), ((0, 0), (1, 1), (1, 1)))
    across, down = padded[:, :, 2:] - padded[:, :, :-2], padded[:, 2:] - padded[:, :-2]
    x = across[:, :-2] + 2 * across[:, 1:-1] + across[:, 2:]
    y = down[:, :, :-2] + 2 * down[:, :, 1:-1] + down[:, :, 2:]
    axes = [x - abs(y), -x - abs(y), y - abs(x), -y - abs(x)]
    diagonals = [np.minimum(a, b) for a in (x, -x) for b in (y, -y)]

    size, zero = images.shape[1], np.zeros_like(x)
    pitch = size // _CELLS
    doubled_distance = abs(2 * np.arange(size) + 1 - pitch * (2 * np.arange(_CELLS)[:, None] + 1))
    tent = (2 * pitch - doubled_distance).clip(0).astype(np.float32)
    planes = np.stack([np.maximum(plane, zero) for plane in axes + diagonals], axis=1, dtype=np.float32)
    cells = tent @ (planes.reshape(-1, size) @ tent.T).reshape(len(images), -1, size, _CELLS)
    cells = np.rint(cells * np.repeat([1, np.sqrt(2)], 4)[:, None, None]).reshape(len(images), -1)
    return np.asarray(np.sqrt(cells / cells.mean(axis=1, keepdims=True)), dtype=np.float32)
