"""The data that is timed: glyphs, and made-up features at CUB's size and at ten times that."""

from pathlib import Path

import numpy as np

from zslbench import Data
from zslbench.data.store import write_store

SIZES = ("glyphs", "cub", "cub-x10")
ROWS, WIDTH, SEEN, UNSEEN, ATTRIBUTES = 11_788, 2048, 150, 50, 312


def made_up(rows: int, seed: int = 0) -> Data:
    random, numbers = np.random.default_rng(seed), np.arange(rows)
    semantics = random.standard_normal((SEEN + UNSEEN, ATTRIBUTES), np.float32)
    means = semantics @ random.standard_normal((ATTRIBUTES, WIDTH), np.float32) / 60
    labels = numbers * len(semantics) // rows
    features = (means[labels] + random.standard_normal((rows, WIDTH), np.float32)).clip(0)
    seen, held = labels < SEEN, numbers % 5 == 0
    return Data(features, labels, semantics, numbers[seen & ~held], numbers[seen & held], numbers[~seen])


def datasets(size: str, scratch: Path) -> str:
    """For `--dataset`. The rows are divided between two tasks, so that a lifelong method shows both its parts."""
    if size == "glyphs":
        return size
    paths = [scratch / f"{size}-{task}.h5" for task in range(2)]
    for task, path in enumerate(paths):
        if not path.exists():
            write_store(path, made_up(ROWS * (1 if size == "cub" else 10) // 2, task))
    return ",".join(map(str, paths))


def preset(size: str) -> str:
    return "small" if size == "glyphs" else "fast"
