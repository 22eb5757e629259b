"""Coordinates in which rows spread equally in all directions about their class's mean."""

import torch
from torch import Tensor

from zslbench.training import precise, product
from zslbench_plugins.analytic.statistics import Scatter

_POOLING = 0.1  # the least share that the typical feature's variance has in each one's
_POOLED_ROWS = 10  # with fewer rows than this, it has most of it
_LEAST_SCARCITY = 0.1


def principal(gram: Tensor) -> tuple[Tensor, Tensor]:
    """Return a Gram matrix's eigenvalues and eigenvectors (as rows) that stand above rounding error."""
    values, vectors = torch.linalg.eigh(precise(gram))
    kept = values > 1e-5 * values[-1]
    kept[-1] = True
    return values[kept].clamp_min(1e-12).to(gram), vectors[:, kept].T.to(gram)


def feature_variances(scatter: Scatter) -> Tensor:
    """Return the variances (d,) of the diagonal covariance towards which the scatter is shrunk."""
    variances = scatter.matrix.diagonal().clamp_min(0) / max(scatter.freedom, 1)
    if not variances.any():
        return torch.ones_like(variances)
    typical = variances[variances > 0].median()
    return variances.lerp(typical, max(_POOLING, _POOLED_ROWS / (_POOLED_ROWS + scatter.freedom)))


def scarcity(scatter: Scatter) -> float:
    """Return the dimensions for each row, by which a shrinkage is multiplied."""
    return max(_LEAST_SCARCITY, len(scatter.matrix) / max(scatter.freedom, 1))


def _factor(scatter: Scatter, shrinkage: float, variances: Tensor) -> Tensor:
    """The Cholesky factor of the covariance, shrunk to these variances with odds of `shrinkage`."""
    while True:
        covariance = scatter.matrix / (max(scatter.freedom, 1) * (1 + shrinkage))
        covariance.diagonal().add_(variances, alpha=shrinkage / (1 + shrinkage))
        factor: Tensor
        factor, failed = torch.linalg.cholesky_ex(covariance)
        if not failed or shrinkage > 1e6:
            return factor
        shrinkage = max(10 * shrinkage, 1e-4)  # float32 could not resolve so little


def solve(scatter: Scatter, shrinkage: float, variances: Tensor, rows: Tensor) -> Tensor:
    """Return `rows` times the inverse of the covariance, once that is shrunk to `variances`."""
    return torch.cholesky_solve(rows.T, _factor(scatter, shrinkage, variances)).T


def whitening(scatter: Scatter, shrinkage: float) -> Tensor:
    """Return a projection (d, d) after which the shrunk covariance is the identity."""
    factor = _factor(scatter, shrinkage, feature_variances(scatter))
    inverse: Tensor = torch.linalg.solve_triangular(factor, torch.eye(len(factor)).to(factor), upper=False)
    return inverse


def whitened_span(scatter: Scatter, shrinkage: float, centred_means: Tensor) -> Tensor:
    """Return the part (r, d) of `whitening` in which the means differ. r is below the number of classes."""
    solved = solve(scatter, shrinkage, feature_variances(scatter), centred_means)
    values, vectors = principal(product(solved, centred_means))
    return product(vectors / values.sqrt()[:, None], solved.T)
