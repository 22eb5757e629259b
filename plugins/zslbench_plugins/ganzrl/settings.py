"""Settings of GANZrl. The defaults are the paper's where it gives one."""

from typing import Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from zslbench import Range, Settings


class GanzrlSettings(Settings):
    epochs: PositiveInt = 30
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-4
    decay: bool = False  # of the learning rate, linearly over the epochs
    mixed_precision: bool = False
    space: Literal["common", "semantic"] = "common"
    width: PositiveInt = 1024
    activation: Literal["leaky-relu", "tanh", "sigmoid"] = "leaky-relu"
    unit_length: bool = True
    wrong_classes: PositiveInt = 15
    margin: PositiveFloat = 0.2
    same: bool = True
    same_margin: PositiveFloat = 0.2
    compound: bool = True
    compound_margin: PositiveFloat = 0.2
    compound_partners: PositiveInt = 15
    alpha: float = Field(default=0.4, gt=0, lt=1)
    gan_epochs: NonNegativeInt = 50
    gan_learning_rate: PositiveFloat = 1e-4
    gan_width: PositiveInt = 1024
    noise_size: PositiveInt = 30


_SHORT = {"batch_size": 128, "gan_learning_rate": 1e-3, "compound_partners": 3, "epochs": 10}
_SHORT |= {"margin": 0.4, "compound_margin": 0.4, "mixed_precision": True}
PRESETS = {
    "paper": {},
    "fast": _SHORT | {"gan_epochs": 30, "gan_width": 256, "learning_rate": 1.5e-3, "decay": True},
    "small": _SHORT | {"gan_epochs": 20, "gan_width": 128, "width": 256, "learning_rate": 2e-3},
}
EMBEDDING_SPACE: dict[str, Range | tuple[str, ...]] = {
    "learning_rate": Range(1e-4, 5e-3, log=True),
    "activation": ("leaky-relu", "tanh", "sigmoid"),
    "margin": Range(0.1, 0.8),
    "wrong_classes": Range(5, 30),
}
SAME_SPACE = {"same_margin": Range(0.1, 0.8)}
COMPOUND_SPACE = {"compound_margin": Range(0.1, 0.8), "alpha": Range(0.1, 0.9)}
