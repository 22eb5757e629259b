"""A running average of a network's weights."""

import copy
from typing import Generic, TypeVar

from torch import nn

M = TypeVar("M", bound=nn.Module)


class Average(Generic[M]):
    """A GAN's weights circle the equilibrium, so their average generates better than the latest do."""

    def __init__(self, followed: M, rate: float) -> None:
        self.network = followed if rate == 1 else copy.deepcopy(followed).requires_grad_(False)
        self._followed, self._rate = followed, rate

    def update(self) -> None:
        if self._rate == 1:
            return
        for mean, latest in zip(self.network.parameters(), self._followed.parameters(), strict=True):
            mean.lerp_(latest.detach(), self._rate)
