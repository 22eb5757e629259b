"""What the metrics need of a matrix of scores."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Ranks(NamedTuple):
    """Where each row's true class stands among the candidates: a few numbers a row."""

    label: Ints  # the true class's column
    above: Ints  # how many classes score higher than the true one
    tied: Ints  # how many score the same, the true one included
    seen: Flags  # whether the true class is seen
    side_hit: Floats  # the chance of being right among the true class's side, seen or unseen, alone
    margin: Floats  # the best seen score less the best unseen score

    @classmethod
    def of(cls, scores: Floats, labels: Ints, seen_columns: Flags) -> Self:
        """Rank rows.

        Args:
            scores: (rows, classes).
            labels: Each row's true column.
            seen_columns: Which classes are seen.
        """
        true = scores[np.arange(len(labels)), labels]
        seen = seen_columns[labels]
        best_seen, tied_seen = _best_and_tied(scores, seen_columns, true)
        best_unseen, tied_unseen = _best_and_tied(scores, ~seen_columns, true)
        best_of_side = true == np.where(seen, best_seen, best_unseen)
        return cls(
            label=labels,
            above=np.count_nonzero(scores > true[:, None], axis=1),
            tied=tied_seen + tied_unseen,
            seen=seen,
            side_hit=best_of_side / np.where(seen, tied_seen, tied_unseen),
            margin=best_seen.astype(np.float64) - best_unseen,
        )

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """Put the ranks of several chunks of rows end to end."""
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def hits(self, k: int = 1) -> Floats:
        """Return each row's chance that the true class is among the first k."""
        return np.asarray(np.clip((k - self.above) / self.tied, 0, 1))

    def weights(self, seen: bool) -> Floats:
        """Return row weights that average over the seen, or the unseen, classes that have rows."""
        side = self.seen == seen
        counts = np.bincount(self.label)[self.label]
        return np.asarray(side / (counts * len(np.unique(self.label[side]))))

    def curve(self) -> tuple[Floats, Floats]:
        """Return u and s, as fractions, around every offset at which rows turn from a seen to an unseen answer.

        Rows with one margin turn together, and the straight line across them is their expected path.
        """
        _, step = np.unique(self.margin, return_inverse=True)
        gained = np.bincount(step, self.side_hit * self.weights(seen=False))
        lost = np.bincount(step, self.side_hit * self.weights(seen=True))
        return np.r_[0, gained.cumsum()], np.r_[lost[::-1].cumsum()[::-1], 0]

    def best_offset(self) -> float:
        """Return what to take off the seen scores for the best H: the middle of the offsets within 1% of it."""
        u, s = self.curve()
        balance = (2 * u * s / (u + s).clip(1e-12))[1:-1]
        if not balance.any():
            return 0.0
        margins = np.unique(self.margin)
        offsets = (margins[:-1] + margins[1:]) / 2
        return float(np.median(offsets[balance >= 0.99 * balance.max()]))


def _best_and_tied(scores: Floats, chosen: Flags, true: Floats) -> tuple[Floats, Ints]:
    """Each row's best score among the chosen columns, and how many of them equal its true class's."""
    columns = np.flatnonzero(chosen)
    adjacent = len(columns) and columns[-1] - columns[0] + 1 == len(columns)
    side = scores[:, columns[0] : columns[-1] + 1] if adjacent else scores.take(columns, axis=1)
    return side.max(axis=1, initial=-np.inf), np.count_nonzero(side == true[:, None], axis=1)


class Ranking(NamedTuple):
    """One retrieval query's expected results at each rank."""

    relevant: Floats  # the chance that the row at this rank is relevant
    precision: Floats  # that chance times the precision expected here if it is
    total: int  # how many rows are relevant

    @classmethod
    def of(cls, scores: Floats, relevant: Flags) -> Self:
        """Rank all rows by their scores for one class, given which rows are of that class."""
        _, group, size = np.unique(-scores, return_inverse=True, return_counts=True)
        found = np.bincount(group, relevant)
        at = np.repeat(np.arange(len(size)), size)  # the group of equal scores that holds each rank
        rank = np.arange(1, len(scores) + 1)
        places_before = rank - 1 - (size.cumsum() - size)[at]
        # Given a relevant row here, the group's other relevant rows spread evenly over its other places.
        found_before = (found.cumsum() - found)[at] + places_before * ((found - 1) / (size - 1).clip(1))[at]
        chance = (found / size)[at]
        return cls(chance, chance * (found_before + 1) / rank, int(relevant.sum()))

    def metric(self, name: str) -> float:
        """Return `map`, `map@K` or `precision@K` of this query, as a fraction."""
        kind, _, cut = name.partition("@")
        k = int(cut) if cut else len(self.relevant)
        if kind == "precision":
            return float(self.relevant[:k].mean())
        return float(self.precision[:k].sum() / min(k, self.total))
