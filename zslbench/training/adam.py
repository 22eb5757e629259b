"""Adam in one fused pass over each weight."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Self

import torch
from torch import Tensor, nn
from torch.optim.adam import adam

from zslbench.training.graphs import capturing

_FUSED_ON = ("cpu", "cuda")


class Adam:
    """The updates of `torch.optim.Adam(fused=True)`, with weights that can be frozen one by one.

    It calls torch's functional form, since the class imports the compiler (about 0.7 s) and adds
    more to each step than a small model's arithmetic takes.
    """

    def __init__(
        self,
        parameters: Iterable[Tensor],
        learning_rate: float,
        *,
        betas: tuple[float, float] = (0.9, 0.999),
        weight_decay: float = 0.0,
        amsgrad: bool = False,
    ) -> None:
        self.parameters = list(parameters)
        self.learning_rate = learning_rate
        self._betas, self._weight_decay, self._amsgrad = betas, weight_decay, amsgrad
        self._fused = self.parameters[0].device.type in _FUSED_ON
        self._mean = {p: torch.zeros_like(p) for p in self.parameters}
        self._square = {p: torch.zeros_like(p) for p in self.parameters}
        self._peak = {p: torch.zeros_like(p) for p in self.parameters if amsgrad}
        self._steps = {p: torch.zeros((), device=p.device if self._fused else "cpu") for p in self.parameters}
        self._frozen: dict[Tensor, tuple[Tensor, Tensor]] = {}

    @classmethod
    def rmsprop(cls, parameters: Iterable[Tensor], learning_rate: float) -> Self:
        """`torch.optim.RMSprop`, which has no fused kernel: Adam without momentum or bias correction."""
        optimiser = cls(parameters, learning_rate, betas=(0.0, 0.99))
        for steps in optimiser._steps.values():
            steps.fill_(10_000)  # by now the correction is 1
        return optimiser

    def freeze(self, masks: Mapping[Tensor, Tensor]) -> None:
        """Hold each parameter at its present value wherever its mask is true."""
        for parameter, mask in masks.items():
            places = mask.expand_as(parameter).flatten().nonzero().squeeze(1)
            if len(places):
                self._frozen[parameter] = places, parameter.detach().flatten()[places]

    def minimise(self, loss: Tensor) -> None:
        """Take one step down `loss`. Parameters that it does not depend on are left alone."""
        live = [p for p in self.parameters if p.requires_grad]
        # What one stream saved for the backward pass must not be reused while another still reads it.
        self.apply(live, torch.autograd.grad(loss, live, allow_unused=True, retain_graph=capturing()))

    @torch.no_grad()
    def apply(self, parameters: Sequence[Tensor], gradients: Sequence[Tensor | None]) -> None:
        """Take one step with gradients computed elsewhere."""
        # The fused kernel walks raw memory, so a transposed gradient would be applied scrambled.
        given = {p: g.contiguous() for p, g in zip(parameters, gradients, strict=True) if g is not None}
        adam(
            list(given),
            list(given.values()),
            [self._mean[p] for p in given],
            [self._square[p] for p in given],
            [self._peak[p] for p in given] if self._amsgrad else [],
            [self._steps[p] for p in given],
            fused=self._fused,
            amsgrad=self._amsgrad,
            beta1=self._betas[0],
            beta2=self._betas[1],
            lr=self.learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        for parameter, (places, values) in self._frozen.items():
            parameter.view(-1).index_copy_(0, places, values)


@contextmanager
def held(*networks: nn.Module) -> Iterator[None]:
    """Inside this context the networks' weights get no gradient, and `minimise` leaves them alone."""
    together = nn.ModuleList(networks).requires_grad_(False)
    yield
    together.requires_grad_(True)
