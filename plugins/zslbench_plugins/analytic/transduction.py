"""Class means that are read from unlabelled rows."""

from typing import NamedTuple

from torch import Tensor

from zslbench.training import log_probabilities, product, unit
from zslbench_plugins.analytic.statistics import Scatter, positions
from zslbench_plugins.analytic.whitening import whitening

_START = 0.5  # the weight of the inductive log probabilities
_SHARPNESS = 30.0  # that of the cosines


class Clusters(NamedTuple):
    """Where each candidate class's unlabelled rows lie."""

    ids: Tensor  # (C,)
    centre: Tensor  # (d,)
    projection: Tensor  # (d, d)
    directions: Tensor  # (C, d)

    @classmethod
    def of(cls, rows: Tensor, start: Tensor, ids: Tensor, scatter: Scatter, rounds: int) -> "Clusters":
        centre, projection = rows.mean(0), whitening(scatter, 1.0)
        points, start = unit(product(rows - centre, projection)), start.to(rows)
        shares = start.softmax(1)
        for _ in range(rounds):
            sums = product(shares.T, points.T)
            dots = product(points, sums)
            lengths = (sums.square().sum(1) - 2 * shares * dots + shares.square()).clamp_min(1e-6).sqrt()
            shares = (_START * start + _SHARPNESS * (dots - shares) / lengths).softmax(1)
        return cls(ids.clone(), centre, projection, unit(product(shares.T, points.T)))

    def among(self, ids: Tensor) -> "Clusters | None":
        """Return the clusters of these classes in their order, or None if one of them was no candidate."""
        places = positions(ids, self.ids)
        return self._replace(ids=ids, directions=self.directions[places]) if (places >= 0).all() else None

    def refined(self, rows: Tensor, start: Tensor) -> Tensor:
        """Return the log probabilities of scaled rows, given their inductive ones as `start`."""
        cosines = product(unit(product(rows - self.centre, self.projection)), self.directions)
        return log_probabilities(_START * start + _SHARPNESS * cosines.to(start))
