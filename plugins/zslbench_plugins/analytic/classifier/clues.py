"""A clue is one measure of how well each row fits each class. A score is a weighted sum of clues."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import torch
from torch import Tensor

from zslbench.training import product

Views = Mapping[str, Tensor]
"""A batch of rows in several sets of coordinates, by name."""


class Clue(NamedTuple):
    """The product of the rows in one view with a point for each class."""

    view: str
    points: Tensor | None  # (classes, the view's width). With None, the view has a column for each class.
    logarithmic: bool = False

    def measure(self, views: Views) -> Tensor:
        """Return (rows, classes)."""
        values = views[self.view] if self.points is None else product(views[self.view], self.points)
        return logarithm(values) if self.logarithmic else values


class Side:
    """Named clues about the first so many classes, and `shares` (classes,): how much they count for each."""

    def __init__(self, name: str, shares: Tensor) -> None:
        self.name, self.shares = name, shares
        self.clues: dict[str, Clue] = {}

    def add(self, name: str, clue: Clue) -> None:
        """Add a clue. Its weight is saved under this side's name and its own."""
        self.clues[f"{self.name}: {name}"] = clue

    def weighed(self, weights: Mapping[str, float]) -> Callable[[Views], Tensor]:
        """Return the weighted sum as a function. Clues that are linear in one view cost one product."""
        count, points, others = len(self.shares), dict[str, Tensor](), []
        for name, clue in self.clues.items():
            if not weights.get(name):
                continue
            if clue.points is None or clue.logarithmic:
                others.append((clue, weights[name]))
            else:
                points[clue.view] = points.get(clue.view, 0) + weights[name] * clue.points
        terms = others + [(Clue(view, summed), 1.0) for view, summed in points.items()]

        def total(views: Views) -> Tensor:
            scores = self.shares.new_zeros(len(views["one"]), count)
            for clue, weight in terms:
                scores.add_(clue.measure(views)[:, :count], alpha=weight)
            return scores.mul_(self.shares)

        return total

    def measured(self, views: Views, columns: Tensor) -> dict[str, Tensor]:
        """Return each clue, times its share, for the classes (rows, k) that are listed for each row."""
        inside = columns.clamp_max(len(self.shares) - 1)
        shares = self.shares[inside] * (inside == columns)
        return {name: clue.measure(views).gather(1, inside) * shares for name, clue in self.clues.items()}


def logarithm(values: Tensor) -> Tensor:
    """The logarithm of ratios that are about 1, kept finite at 0."""
    return torch.log(values.clamp_min(0) + 1e-3)
