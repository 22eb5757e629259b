"""Which semantic space a row belongs to, for scores that are compared across spaces."""

from collections.abc import Mapping

import torch
from torch import Tensor

from zslbench.training import precise, product
from zslbench_plugins.analytic.statistics import Scatter
from zslbench_plugins.analytic.whitening import solve

_REACH = 0.3  # how far each class's point lies from its space's centre towards its mean
_SHRINKAGE = 0.1


class Gate:
    """A mixture of Gaussians for each space, with one covariance.

    They are widened by the spread between classes and drawn together, so that they cover unseen classes too.
    """

    def __init__(self, means: Mapping[int, Tensor], scatter: Scatter) -> None:
        """Build it from each space's class means (C, d) and the scatter of all rows."""
        known = torch.cat(list(means.values()))
        centres = torch.cat([part.mean(0).expand_as(part) for part in means.values()])
        spread, points = (known - centres).T.contiguous(), centres.lerp(known, _REACH)
        covariance = scatter.matrix / max(scatter.freedom, 1) + product(spread, spread) / len(known)
        variance = covariance.diagonal().mean().clamp_min(1e-5 / len(covariance))
        self._centre = known.mean(0)
        self._weights = solve(Scatter(covariance, 1), _SHRINKAGE, variance, points - self._centre)
        self._bias = -(self._weights * (points - self._centre)).sum(1) / 2
        self._columns, first = dict[int, slice](), 0
        for space, part in means.items():
            self._columns[space] = slice(first, first + len(part))
            first += len(part)

    def log_probability(self, rows: Tensor, space: int) -> Tensor:
        """Return log p(space | row) as a column (rows, 1)."""
        logits = self._logits(rows)
        return logits[:, self._columns[space]].logsumexp(1, keepdim=True) - logits.logsumexp(1, keepdim=True)

    def log_probabilities(self, rows: Tensor) -> Tensor:
        """Return the same for every space (rows, spaces), in the order in which they were given."""
        logits = self._logits(rows)
        sums = [logits[:, columns].logsumexp(1) for columns in self._columns.values()]
        return torch.stack(sums, dim=1).log_softmax(1)

    def _logits(self, rows: Tensor) -> Tensor:
        return precise(product(rows - self._centre, self._weights, self._bias))
