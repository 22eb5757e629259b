"""The outcome of one exam, from which a protocol takes its figures."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.errors import ZslbenchError
from zslbench.metrics.estimate import Estimate, harmonic
from zslbench.metrics.ranks import Flags, Floats, Ints, Ranks


class Result:
    """How a method classified the rows of one exam. Figures are in percent.

    Attributes:
        labels: Each row's true class, as its data set numbers it.
        seen: Whether each row's class counts as seen.
        lessons: For each row, the position of the lesson that first taught its class, or -1.
        ranks: Where each row's true class stands among the candidates.

    Example:
        A protocol's `measure` may make a metric of its own from any value of each row:

        >>> def measure(self, result):
        ...     return {"top1": result.metric("top1"), "mrr": result.class_mean(100 / result.rank())}
    """

    def __init__(self, ranks: Ranks, labels: Ints, lessons: Ints, first_class: int = 0) -> None:
        """Hold the ranks. `first_class` is how many classes the run's earlier data sets have."""
        self.ranks, self.labels, self.seen, self.lessons = ranks, labels, ranks.seen, lessons
        self._first_class = first_class

    def hits(self, k: int = 1) -> Floats:
        """Return each row's chance, from 0 to 1, that its class is among the first k. Ties make it a fraction."""
        return self.ranks.hits(k)

    def hits_within_side(self) -> Floats:
        """Like `hits`, if a row competed only among the classes of its own side, seen or unseen."""
        return self.ranks.side_hit

    def rank(self) -> Floats:
        """Return the place of each row's true class, from 1. Tied classes share the middle of their places."""
        return self.ranks.above + (self.ranks.tied + 1) / 2

    def class_mean(self, values: NDArray[Any], rows: Flags | None = None) -> Estimate:
        """Average a value of each row within its class, and then over the classes.

        Args:
            values: One number for each row.
            rows: Which rows to use. By default, all.

        Raises:
            ZslbenchError: If no row is chosen.
        """
        classes, means, _ = self.by_class(values, rows)
        return Estimate.mean_of(means, classes + self._first_class)

    def row_mean(self, values: NDArray[Any], rows: Flags | None = None) -> Estimate:
        """Like `class_mean`, but every row counts the same."""
        classes, means, counts = self.by_class(values, rows)
        return Estimate.mean_of(means, classes + self._first_class, counts)

    def group_means(self, values: NDArray[Any], groups: Ints) -> dict[int, Estimate]:
        """Return `class_mean` for each group of classes, given each row's group."""
        classes, means, _ = self.by_class(values)
        group_of = self.by_class(groups)[1].round().astype(int)
        members = {group: group_of == group for group in np.unique(group_of).tolist()}
        return {
            group: Estimate.mean_of(means[chosen], classes[chosen] + self._first_class)
            for group, chosen in members.items()
        }

    def by_class(self, values: NDArray[Any], rows: Flags | None = None) -> tuple[Ints, Floats, Ints]:
        """Return the labels that have rows, each one's mean of `values`, and its number of rows."""
        labels, values = (self.labels, values) if rows is None else (self.labels[rows], values[rows])
        if not len(labels):
            raise ZslbenchError(
                "a metric was asked of no rows. Test both seen and unseen classes for u, s or H."
            )
        counts = np.bincount(labels)
        classes = np.flatnonzero(counts)
        return classes, np.bincount(labels, values)[classes] / counts[classes], counts[classes]

    def metric(self, name: str) -> float:
        """Return a standard metric: `top1`, `hit@K`, `u`, `s`, `H` or `ausuc`.

        Raises:
            ZslbenchError: If there is no such metric, or the exam lacks the rows for it.
        """
        if cut := re.fullmatch(r"hit@([1-9]\d*)", name):
            return self.row_mean(100 * self.hits(int(cut[1])))
        match name:
            case "top1":
                return self.class_mean(100 * self.hits())
            case "u":
                return self.class_mean(100 * self.hits(), ~self.seen)
            case "s":
                return self.class_mean(100 * self.hits(), self.seen)
            case "H":
                return harmonic(self.metric("u"), self.metric("s"))
            case "ausuc":
                return self._area_under_curve()
        raise ZslbenchError(
            f"'{name}' is none of top1, hit@K, u, s, H and ausuc. Compute it in the protocol's measure()."
        )

    def _area_under_curve(self) -> Estimate:
        """The area is a mean over pairs of a seen and an unseen row, so each side's classes add to its variance."""
        u, s = self.ranks.curve()
        _, step = np.unique(self.ranks.margin, return_inverse=True)
        right = 100 * self.ranks.side_hit
        of_unseen = self.class_mean(right * (s[step] + s[step + 1]) / 2, ~self.seen)
        of_seen = self.class_mean(right * (u[step] + u[step + 1]) / 2, self.seen)
        freedom = min(of_unseen.freedom, of_seen.freedom)
        return Estimate(of_unseen, (of_unseen + of_seen).influence, freedom)


class Retrieved:
    """How each class of an exam ranked all its rows. Figures are in percent.

    Attributes:
        labels: The classes that were the queries.
        by_query: A metric to its value for each of them.
    """

    def __init__(self, labels: Ints, by_query: Mapping[str, Sequence[float]], first_class: int = 0) -> None:
        """Hold the figures. `first_class` is how many classes the run's earlier data sets have."""
        self.labels, self._first_class = labels, first_class
        self.by_query = {name: np.array(values) for name, values in by_query.items()}

    def metric(self, name: str) -> float:
        """Return `map`, or one of the protocol's `map@K` and `precision@K`, averaged over the queries.

        Raises:
            ZslbenchError: If there is no such metric.
        """
        if name not in self.by_query:
            raise ZslbenchError(
                f"'{name}' is not map, or a map@K or precision@K among the protocol's metrics."
            )
        return Estimate.mean_of(self.by_query[name], self.labels + self._first_class)
