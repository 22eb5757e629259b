"""Validation inside `fit`: some seen classes play the unseen ones."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from zslbench.method import Classes, Train
from zslbench.training.scaling import at_most

_MOST_HELD_ROWS = 3000


class Fold(NamedTuple):
    """A division of the seen classes into kept and held-out ones.

    Attributes:
        train: The whole task.
        held: (C,) bool, which classes play the unseen ones.
    """

    train: Train
    held: Tensor

    def kept_part(self) -> tuple[Train, Tensor]:
        """Return the task of the kept classes, and the numbers of its rows.

        The features are not copied, so the held-out rows are still among them, with the label -1.
        """
        labels, classes = self._only(~self.held)
        return Train(self.train.features, labels, classes), self._rows(~self.held)

    def held_part(self) -> Train:
        """Return the task of the held-out classes, with up to 3,000 of their rows."""
        labels, classes = self._only(self.held)
        rows = at_most(_MOST_HELD_ROWS, self._rows(self.held))
        return Train(self.train.read(rows), labels[rows], classes)

    def _rows(self, chosen: Tensor) -> Tensor:
        return chosen[self.train.labels].nonzero().squeeze(1)

    def _only(self, chosen: Tensor) -> tuple[Tensor, Classes]:
        classes = self.train.classes
        labels = (chosen.cumsum(0) - 1).where(chosen, -1)[self.train.labels]
        return labels, classes.only(chosen)


def class_folds(train: Train, count: int = 5) -> Iterator[Fold]:
    """Divide a task's classes at random, so that each is held out once.

    Args:
        train: The task.
        count: The most folds. There are fewer if one would hold out a single class.

    Yields:
        The folds. A task of under four classes has none.

    Example:
        >>> for fold in class_folds(train):
        ...     kept, rows = fold.kept_part()
        ...     held = fold.held_part()
    """
    classes = len(train.classes.semantics)
    count = min(count, classes // 2)
    if count > 1:
        fold_of = torch.randperm(classes).to(train.labels.device) % count
        yield from (Fold(train, fold_of == fold) for fold in range(count))


def top1(scores: Tensor, labels: Tensor) -> Tensor:
    """Return the accuracy, from 0 to 1, averaged over the classes that have rows. Ties share their credit.

    Args:
        scores: (m, C).
        labels: (m,), the true columns.
    """
    best = scores == scores.amax(1, keepdim=True)
    credit = best.gather(1, labels[:, None]).squeeze(1) / best.sum(1).clamp_min(1)
    counts = labels.bincount()
    return (credit / counts[labels]).sum() / counts.count_nonzero()
