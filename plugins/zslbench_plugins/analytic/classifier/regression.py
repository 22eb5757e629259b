"""A Gaussian process from class vectors to class means, with its leave-one-out errors."""

import torch
from torch import Tensor

from zslbench.training import precise, product
from zslbench_plugins.analytic.settings import Kernel

# The bandwidth, in mean squared distances between seen classes, and the ridge: the variance of that
# part of a class's mean which its vector cannot tell.
_KERNELS: dict[Kernel, tuple[float | None, float]] = {
    "wide": (2, 0.1),
    "narrow": (0.5, 0.1),
    "linear": (None, 0.03),
}
_INTERCEPT = 100.0  # added to the kernel, which leaves a constant term almost free


class Regression:
    """Everything is linear in the seen classes' means, so one solution serves every set of coordinates."""

    def __init__(self, seen: Tensor, noise: Tensor, kernel: Kernel) -> None:
        """Solve for the seen classes' vectors (C, a), of length 1, and their means' noise variances (C,)."""
        self._seen, self._noise = seen, noise
        bandwidth, self._ridge = _KERNELS[kernel]
        self._width, self._height = None, 1.0
        if bandwidth:
            self._width = bandwidth * max(float((2 - 2 * product(seen, seen)).mean()), 1e-6)
            # So that the ridge means the same whatever the width.
            self._height = 1 / max(1 + _INTERCEPT - float(self._covariance(seen).mean()), 1e-3)
        among = self._covariance(seen)
        among.diagonal().add_(self._ridge + precise(noise))
        self._inverse: Tensor = torch.linalg.inv(among)

    def errors(self, means: Tensor) -> Tensor:
        """Return how far each seen class's mean lies from what the other classes predict for it."""
        return product((self._inverse / self._inverse.diagonal()[:, None]).to(means), means.T)

    def posterior(self, unseen: Tensor) -> tuple[Tensor, Tensor]:
        """Estimate the true mean of each seen class, and then of each class whose vector is in `unseen`.

        Returns:
            Each estimate's weights on the seen classes' observed means (C + U, C), and the variance with
            which the other classes alone predict it (C + U,).
        """
        across = self._covariance(unseen)
        predicted = across @ self._inverse
        variance = self._height + _INTERCEPT + self._ridge - (predicted * across).sum(1)
        smoothed = -precise(self._noise)[:, None] * self._inverse
        smoothed.diagonal().add_(1)
        variances = torch.cat([1 / self._inverse.diagonal() - precise(self._noise), variance])
        return torch.cat([smoothed, predicted]).to(unseen), variances.clamp_min(self._ridge).to(unseen)

    def _covariance(self, vectors: Tensor) -> Tensor:
        similarity = precise(product(vectors, self._seen))
        if self._width:
            similarity = self._height * (-(2 - 2 * similarity).clamp_min(0) / self._width).exp()
        return similarity + _INTERCEPT
