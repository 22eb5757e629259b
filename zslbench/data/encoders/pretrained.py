"""The encoders under the names that prediction/ imports. `pair.Encoders` does the work."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.encoders.choice import BACKBONE, TEXT_MODEL
from zslbench.data.encoders.folders import IMAGE_SUFFIXES, files_under
from zslbench.data.encoders.pair import Encoders


def is_image(path: Path) -> bool:
    """Whether a file is an image, by its name."""
    return path.suffix.lower() in IMAGE_SUFFIXES


def images_in(folder: Path) -> list[Path]:
    """List the images under a folder."""
    return files_under(folder, IMAGE_SUFFIXES)


class ImageEncoder:
    """A recorded backbone."""

    role = BACKBONE
    recorded_in = Encoders.recorded


class TextEncoder:
    """A recorded text model."""

    role = TEXT_MODEL

    def __init__(self, encoders: Encoders) -> None:
        self.encoders = encoders

    @classmethod
    def recorded_in(cls, about: Mapping[str, str], device: torch.device) -> "TextEncoder":
        """Take the one that made a data set's class vectors."""
        return cls(Encoders.recorded(about, device))

    def __call__(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """Embed names or descriptions."""
        return self.encoders.class_vectors(texts, () if self.encoders.same_space else texts)
