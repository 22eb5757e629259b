"""The two maps of equation 8: a layer, an activation and batch normalisation."""

from collections.abc import Callable
from typing import Self

import torch
from torch import Tensor, nn

from zslbench import State
from zslbench.training import Linear

_ACTIVATIONS: dict[str, Callable[[], nn.Module]] = {
    "leaky-relu": lambda: nn.LeakyReLU(0.2),
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
}


class Embedding(nn.Module):
    """Its normalisation is by real rows alone, as it will be at test time, even in a batch with fakes."""

    def __init__(self, inputs: int, width: int, activation: str) -> None:
        super().__init__()
        self.layer = nn.Sequential(Linear(inputs, width), _ACTIVATIONS[activation]())
        self.gain, self.shift = nn.Parameter(torch.ones(width)), nn.Parameter(torch.zeros(width))
        self.settled: tuple[Tensor, Tensor] | None = None

    def forward(self, rows: Tensor, real: int | None = None) -> Tensor:
        """The first `real` rows, or all, are real."""
        hidden: Tensor = self.layer(rows)
        mean, variance = self.settled or _moments(hidden[:real])
        factor = self.gain * (variance + 1e-5).rsqrt()
        return torch.addcmul(self.shift - mean * factor, hidden, factor)

    @torch.no_grad()
    def settle(self, rows: Tensor) -> None:
        """From now on, normalise by these rows."""
        self.settled = _moments(self.layer(rows))

    def state(self) -> State:
        """Return the weights and the settled statistics."""
        layer = dict(self.layer[0].state_dict())
        return {"layer": layer, "gain": self.gain, "shift": self.shift, "settled": self.settled}

    @classmethod
    def from_state(cls, state: State, activation: str) -> Self:
        """Return the map that gave `state`."""
        embedding = cls(1, 1, activation)
        embedding.layer[0] = Linear.from_state(state["layer"])
        embedding.gain, embedding.shift = nn.Parameter(state["gain"]), nn.Parameter(state["shift"])
        embedding.settled = state["settled"]
        return embedding


def _moments(hidden: Tensor) -> tuple[Tensor, Tensor]:
    mean = hidden.mean(0)
    return mean, (hidden - mean).square().mean(0)
