"""Validation inside `fit`: some seen classes play the unseen ones."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor

from zslbench.method import Classes, Train
from zslbench.training.scaled import at_most

_MOST_HELD_ROWS = 3000


class Fold(NamedTuple):
    """A division of the seen classes."""

    train: Train
    held: Tensor  # (C,) bool

    def kept_part(self) -> tuple[Train, Tensor]:
        """The kept classes, and the numbers of their rows: the features are not copied, so others remain."""
        labels, classes = self._only(~self.held)
        return Train(self.train.features, labels, classes), self._rows(~self.held)

    def held_part(self) -> Train:
        """The held-out classes, with up to 3,000 of their rows."""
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
    """Random folds that each hold out two classes or more and keep as many. Under four classes give none."""
    classes = len(train.classes.semantics)
    count = min(count, classes // 2)
    if count > 1:
        fold_of = torch.randperm(classes).to(train.labels.device) % count
        yield from (Fold(train, fold_of == fold) for fold in range(count))


def top1(scores: Tensor, labels: Tensor) -> Tensor:
    """Accuracy averaged over the classes that have rows, with ties sharing their credit."""
    best = scores == scores.amax(1, keepdim=True)
    credit = best.gather(1, labels[:, None]).squeeze(1) / best.sum(1).clamp_min(1)
    counts = labels.bincount()
    return (credit / counts[labels]).sum() / counts.count_nonzero()
