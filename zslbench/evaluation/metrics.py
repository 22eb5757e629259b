"""Classification and retrieval metrics, as fractions. A tie gets its expected value under a random order."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]


class Ranks(NamedTuple):
    """All that the classification metrics need of a score matrix: a few numbers a row."""

    label: Ints  # the true class's column
    above: Ints  # how many classes score higher than the true one
    tied: Ints  # how many score the same, the true one included
    seen: Flags  # whether the true class is seen
    side_hit: Floats  # the chance of being right among the true class's side, seen or unseen, alone
    margin: Floats  # the best seen score less the best unseen score

    @classmethod
    def of(cls, scores: Floats, labels: Ints, seen_columns: Flags) -> Self:
        true = scores[np.arange(len(labels)), labels]
        equal, seen = scores == true[:, None], seen_columns[labels]
        best_seen = scores.max(axis=1, where=seen_columns, initial=-np.inf)
        best_unseen = scores.max(axis=1, where=~seen_columns, initial=-np.inf)
        side_tied = (equal & (seen_columns == seen[:, None])).sum(axis=1)
        side_hit = (true == np.where(seen, best_seen, best_unseen)) / side_tied
        margin = best_seen.astype(np.float64) - best_unseen
        return cls(labels, (scores > true[:, None]).sum(axis=1), equal.sum(axis=1), seen, side_hit, margin)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(columns) for columns in zip(*parts, strict=True)))

    def hits(self, k: int = 1) -> Floats:
        """Each row's chance that the true class is among the first k."""
        return np.asarray(np.clip((k - self.above) / self.tied, 0, 1))

    def weights(self, seen: bool) -> Floats:
        """Row weights that average over the seen, or the unseen, classes that have rows."""
        side = self.seen == seen
        counts = np.bincount(self.label)[self.label]
        return np.asarray(side / (counts * len(np.unique(self.label[side]))))


def classification(metric: str, ranks: Ranks) -> float:
    match metric.partition("@"):
        case ("hit", _, k):
            return float(ranks.hits(int(k)).mean())
        case ("top1" | "u" | "s", _, _):
            return float((ranks.weights(seen=metric == "s") * ranks.hits()).sum())
        case ("H", _, _):
            return harmonic(classification("u", ranks), classification("s", ranks))
        case ("ausuc", _, _):
            u, s = seen_unseen_curve(ranks)
            return float((np.diff(u) * (s[1:] + s[:-1])).sum() / 2)
    raise ValueError(f"no such metric: {metric}")


def harmonic(u: float, s: float) -> float:
    return 2 * u * s / (u + s) if u + s else 0.0


def seen_unseen_curve(ranks: Ranks) -> tuple[Floats, Floats]:
    """u and s before and after every offset at which rows turn from a seen answer to an unseen one.

    Rows with one margin turn together, and the straight line across them is their expected path.
    """
    _, step = np.unique(ranks.margin, return_inverse=True)
    gained = np.bincount(step, ranks.side_hit * ranks.weights(seen=False))
    lost = np.bincount(step, ranks.side_hit * ranks.weights(seen=True))
    return np.r_[0, gained.cumsum()], np.r_[lost[::-1].cumsum()[::-1], 0]


def best_offset(ranks: Ranks) -> float:
    """What to take off the seen scores for the best H: the middle of the offsets within 1% of that H."""
    u, s = seen_unseen_curve(ranks)
    balance, margins = (2 * u * s / (u + s).clip(1e-12))[1:-1], np.unique(ranks.margin)
    if not balance.any():
        return 0.0
    return float(np.median(((margins[:-1] + margins[1:]) / 2)[balance >= 0.99 * balance.max()]))


class Ranking(NamedTuple):
    """One query's expected results at each rank."""

    relevant: Floats  # the chance that the row at this rank is relevant
    precision: Floats  # that chance times the precision expected here if it is
    total: int  # how many rows are relevant

    @classmethod
    def of(cls, scores: Floats, relevant: Flags) -> Self:
        _, group, size = np.unique(-scores, return_inverse=True, return_counts=True)
        found = np.bincount(group, relevant)
        at = np.repeat(np.arange(len(size)), size)  # the group of equal scores that holds each rank
        rank = np.arange(1, len(scores) + 1)
        places_before = rank - 1 - (size.cumsum() - size)[at]
        # Given a relevant row here, the group's other relevant rows spread evenly over its other places.
        found_before = (found.cumsum() - found)[at] + places_before * ((found - 1) / (size - 1).clip(1))[at]
        chance = (found / size)[at]
        return cls(chance, chance * (found_before + 1) / rank, int(relevant.sum()))


def retrieval(metric: str, ranking: Ranking) -> float:
    name, _, cut = metric.partition("@")
    k = int(cut) if cut else len(ranking.relevant)
    if name == "precision":
        return float(ranking.relevant[:k].mean())
    return float(ranking.precision[:k].sum() / min(k, ranking.total))


def retention(history: Sequence[Sequence[float]]) -> dict[str, float]:
    """Forgetting and backward transfer from `history[stage][task]`, averaged over all tasks but the last.

    Forgetting is a task's best earlier score less its final one. Backward transfer is its final
    score less the one just after it was learned. Both are 0 for a single task.
    """
    *earlier, final = history
    tasks = range(len(earlier))
    forgotten = sum(max(stage[task] for stage in earlier[task:]) - final[task] for task in tasks)
    gained = sum(final[task] - earlier[task][task] for task in tasks)
    count = max(len(earlier), 1)
    return {"forgetting": forgotten / count, "backward_transfer": gained / count}
