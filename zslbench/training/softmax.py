"""The linear softmax classifier that generative methods end with."""

import torch
from torch import Tensor

from zslbench.training.adam import Adam
from zslbench.training.linear import Linear, product, xavier_linear
from zslbench.training.loop import run_epochs
from zslbench.training.moments import precise
from zslbench.training.scaled import Scaled


def fit_softmax(
    features: Tensor | Scaled,
    labels: Tensor,
    classes: int,
    *,
    epochs: int,
    batch_size: int,
    learning_rate: float,
) -> Linear:
    """Minimise the mean cross-entropy with Adam (0.5, 0.999), and return the frozen layer of logits.

    The gradient is written out, since autograd would take several times longer than these small steps.
    """
    device = features.device
    layer = xavier_linear(features.shape[1], classes, device).requires_grad_(False)
    weight, bias = parameters = layer.weight, layer.bias
    optimiser = Adam(parameters, learning_rate, betas=(0.5, 0.999))
    minus_one = torch.full((batch_size, 1), -1.0, device=device)
    targets = labels[:, None]

    def step(batch: Tensor, epoch: int) -> None:
        rows = features[batch]
        error = product(rows, weight, bias).softmax(1)
        error.scatter_add_(1, targets.index_select(0, batch), minus_one).div_(len(batch))
        optimiser.apply(parameters, (product(error.T, rows.T), error.sum(0)))

    run_epochs(step, len(features), epochs=epochs, batch_size=batch_size, device=device, static=True)
    return layer


def log_probabilities(logits: Tensor) -> Tensor:
    """In float64: in float32 all confident rows would round to 0, and tie when images are ranked."""
    return precise(logits).log_softmax(1)
