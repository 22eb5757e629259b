"""Feature scaling."""

from torch import Tensor
from torch.nn import functional


class MinMax:
    """Maps each dimension's range on the training rows to [0, 1]. A constant one is only shifted."""

    def __init__(self, features: Tensor) -> None:
        self.low = features.amin(0)
        extent = features.amax(0) - self.low
        self.extent = extent.where(extent > 0, 1)

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.low).div_(self.extent)


class Standard:
    """Centres on the training rows and divides by one number, so that their mean squared length is 1."""

    def __init__(self, features: Tensor) -> None:
        self.mean = features.mean(0)
        length = features.var(0, correction=0).sum().sqrt()
        self.length = length.where(length > 0, 1)

    def __call__(self, features: Tensor) -> Tensor:
        return (features - self.mean).div_(self.length)


def unit(rows: Tensor) -> Tensor:
    """Each row at length 1. A row of zeros stays as it is."""
    return functional.normalize(rows, dim=-1)
