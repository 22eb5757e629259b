"""A paired interval for the difference between two methods, over seeds and classes."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import stdtrit

Floats = NDArray[np.float64]
_DRAWS = 2000


class Side(NamedTuple):
    """The seen or the unseen classes of one task."""

    values: Floats  # (2 methods, classes): a metric, averaged over seeds
    weights: Floats  # (classes,)


def class_variance(tasks: Sequence[Sequence[Side]]) -> tuple[float, int]:
    """Of the mean over tasks of the first method less the second, and its degrees of freedom.

    Classes are redrawn within each side, the same for both methods. Two sides are joined by their
    harmonic mean.
    """
    random, total, sizes = np.random.default_rng(0), np.zeros(_DRAWS), []
    for sides in tasks:
        means = [_redrawn(side, random) for side in sides]
        value = means[0] if len(means) == 1 else 2 * means[0] * means[1] / (means[0] + means[1]).clip(1e-12)
        total += (value[0] - value[1]) / len(tasks)
        sizes.append(min(len(side.weights) for side in sides))
    return float(total.var()), sum(sizes) - len(sizes)


def _redrawn(side: Side, random: np.random.Generator) -> Floats:
    """(2, draws). One class fewer is drawn than there are, which makes the variance unbiased."""
    count = len(side.weights)
    parts = []
    for _ in range(_DRAWS // 100):
        weights = random.multinomial(max(count - 1, 1), np.full(count, 1 / count), 100) * side.weights
        parts.append(side.values @ weights.T / weights.sum(1))
    return np.hstack(parts)


def sides_of(metric: str, tables: Sequence[Sequence[Mapping[str, Any]]]) -> list[Side]:
    """From one task's arrays by method and seed. There are none if the metric is not a mean over classes."""
    key, first = f"classes/{'top1' if metric in ('u', 's', 'H') else metric}", tables[0][0]
    if key not in first:
        return []
    values = np.array([[arrays[key] for arrays in seeds] for seeds in tables]).mean(1)
    weights, seen = first["classes/rows"] ** float(metric.startswith("hit@")), first["classes/seen"]
    return [
        Side(values[:, own], weights[own]) for own in {"H": [seen, ~seen], "s": [seen]}.get(metric, [~seen])
    ]


def half_width(by_seed: Sequence[float], over_classes: tuple[float, int] | None) -> float | None:
    """Of a 95% interval: the two variances add, with Welch and Satterthwaite's degrees of freedom."""
    parts = [over_classes] if over_classes and over_classes[1] else []
    if len(by_seed) > 1:
        parts.append((float(np.var(by_seed, ddof=1)) / len(by_seed), len(by_seed) - 1))
    if not (variance := sum(part for part, _ in parts)):
        return 0.0 if parts else None
    freedom = 1 / sum((part / variance) ** 2 / own for part, own in parts)
    return float(stdtrit(freedom, 0.975) * variance**0.5)
