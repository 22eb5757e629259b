"""The built-in benchmark: zero-shot character recognition in four scripts."""

from importlib.resources import files

import numpy as np

from zslbench import Data, Dataset
from zslbench_plugins.glyphs.features import direction_histograms


class Glyphs(Dataset):
    script: str
    preset = "small"
    note = (
        "glyphs is the built-in benchmark of rendered characters, not a paper's data. For the paper's, "
        "run `zslbench data fetch xlsa17` and add --dataset xlsa17"
    )

    def load(self) -> Data:
        with (files(__name__) / f"{self.script}.npz").open("rb") as file, np.load(file) as stored:
            parts, images = stored["parts"], stored["images"]
            return Data(
                direction_histograms(images),
                stored["labels"],
                parts / np.sqrt(parts.sum(axis=1, keepdims=True)),
                stored["trainval"],
                stored["test_seen"],
                stored["test_unseen"],
                stored["characters"].tolist(),
                images=images,
            )


class Ethiopic(Glyphs):
    name, script = "glyphs-ethiopic", "ethiopic"


class Greek(Glyphs):
    name, script = "glyphs-greek", "greek"


class Hangul(Glyphs):
    name, script = "glyphs-hangul", "hangul"


class Latin(Glyphs):
    name, script = "glyphs-latin", "latin"
