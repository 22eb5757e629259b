"""The data that is timed: glyphs, and made-up features at CUB's size and at ten times that."""

from pathlib import Path

import numpy as np

from zslbench import Data
from zslbench.data.storage import write_store

SIZES = ("glyphs", "cub", "cub-x10")
ROWS, WIDTH, SEEN, UNSEEN, ATTRIBUTES = 11_788, 2048, 150, 50, 312


def made_up(
    rows: int, seed: int = 0, classes: tuple[int, int] = (SEEN, UNSEEN), attributes: int = ATTRIBUTES
) -> Data:
    random, numbers = np.random.default_rng(seed), np.arange(rows)
    semantics = random.standard_normal((sum(classes), attributes), np.float32)
    means = semantics @ random.standard_normal((attributes, WIDTH), np.float32) / 60
    labels = numbers * len(semantics) // rows
    features = (means[labels] + random.standard_normal((rows, WIDTH), np.float32)).clip(0)
    seen, held = labels < classes[0], numbers % 5 == 0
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


def like_xlsa17(scratch: Path) -> str:
    """For `--dataset`: tasks with the training rows, classes and attributes of aPY, AWA1, CUB and SUN."""
    shapes = ((5932, (20, 12), 64), (19_832, (40, 10), 85), (7057, (150, 50), 312), (10_320, (645, 72), 102))
    for task, (training, classes, attributes) in enumerate(shapes):
        rows = round(training / 0.8 * sum(classes) / classes[0])
        write_store(scratch / f"xlsa17-{task}.h5", made_up(rows, task, classes, attributes))
    return ",".join(str(scratch / f"xlsa17-{task}.h5") for task in range(len(shapes)))


def preset(size: str) -> str:
    return "small" if size == "glyphs" else "fast"
