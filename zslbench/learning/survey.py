"""What a model keeps about its rows, whatever its method. It keeps no row. Each change makes a new object."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np

from zslbench.metrics.ranks import Flags, Floats, Ints

MARK_WIDTH, KEPT_GAPS = 4, 32
LEAST_WIDTH_FOR_ANGLES = 32


def _empty(dtype: type, *widths: int) -> Callable[[], Any]:
    return lambda: np.empty((0, *widths), dtype)


@dataclass(frozen=True, eq=False)
class Survey:
    """What the training rows looked like.

    Attributes:
        lengths: The least and the greatest usual length of a row. It is empty if no row was measured.
        extremes: The least and the greatest value in the rows that were measured.
        counts: By class id, how many rows went into `means`.
        means: By class id, the mean of its rows, as `comparable` gives them.
        marks: For each row, four sums of its features, by which it is known if it comes again.
        mark_ids: Each of those rows' class.
    """

    lengths: Floats = field(default_factory=_empty(np.float64))
    extremes: Floats = field(default_factory=_empty(np.float64))
    counts: Ints = field(default_factory=_empty(np.int64))
    means: Floats = field(default_factory=_empty(np.float32, 0))
    marks: Floats = field(default_factory=_empty(np.float32, MARK_WIDTH))
    mark_ids: Ints = field(default_factory=_empty(np.int32))

    def with_scale(self, rows: Floats) -> Self:
        """Return this survey with its ranges widened by a sample of rows."""
        lengths = row_lengths(rows)
        if not len(lengths := lengths[lengths > 0]):
            return self
        usual = np.r_[self.lengths, np.quantile(lengths, [0.05, 0.95])]
        values = np.r_[self.extremes, rows.min(), rows.max()]
        return replace(
            self,
            lengths=np.array([usual.min(), usual.max()]),
            extremes=np.array([values.min(), values.max()]),
        )

    def with_rows(self, ids: Ints, sums: Floats, marks: Floats) -> Self:
        """Return this survey with more rows.

        Args:
            ids: Each row's class.
            sums: By class id, the sum of those rows, as `comparable` gives them. No known class is left out.
            marks: Each row's marks.
        """
        counts, totals = np.bincount(ids, minlength=len(sums)), sums.astype(np.float64)
        if known := len(self.counts):
            counts[:known] += self.counts
            totals[:known] += self.means * self.counts[:, None]
        return replace(
            self,
            counts=counts,
            means=(totals / counts.clip(1)[:, None]).astype(np.float32),
            marks=np.vstack([self.marks, marks]),
            mark_ids=np.r_[self.mark_ids, ids].astype(np.int32),
        )


@dataclass(frozen=True, eq=False)
class Trials:
    """How a model answered rows that it had not learned, the newest first.

    Attributes:
        ids: Each row's true class.
        right: Whether that was the answer.
        gaps: By how much each of the next best classes trailed the answer. The last is the mean of all others.
        rivals: How many classes there were beside the answer.
        by_examples: Whether the answer was a class with examples.
        clues: For each row, how close it was to the answer's examples, and to the answer's vector.
        stranger_clues: The same for the answer that it would get if its class were unknown. They are NaN if
            there is no other class, or if only one of the two answers has examples.
    """

    ids: Ints = field(default_factory=_empty(np.int64))
    right: Flags = field(default_factory=_empty(bool))
    gaps: Floats = field(default_factory=_empty(np.float32, KEPT_GAPS))
    rivals: Ints = field(default_factory=_empty(np.int64))
    by_examples: Flags = field(default_factory=_empty(bool))
    clues: Floats = field(default_factory=_empty(np.float32, 2))
    stranger_clues: Floats = field(default_factory=_empty(np.float32, 2))

    def followed_by(self, older: Self) -> Self:
        """Return these trials and then those."""
        return type(self)(*map(np.concatenate, zip(vars(self).values(), vars(older).values(), strict=True)))

    def only(self, chosen: Flags | Ints) -> Self:
        """Return some of the trials."""
        return type(self)(*(array[chosen] for array in vars(self).values()))


def row_lengths(rows: Floats) -> Floats:
    """Return each row's Euclidean length, without overflow."""
    return np.asarray(np.sqrt(np.einsum("ij,ij->i", rows, rows, dtype=np.float64)))


def at_length_1(rows: Floats) -> Floats:
    """Return rows scaled to length 1. One of zeros stays so."""
    return np.asarray(rows / row_lengths(rows).clip(1e-30)[:, None], np.float32)


def comparable(rows: Floats) -> Floats:
    """Return rows as their distances are measured: wide ones, as encoders give, by their direction alone."""
    return at_length_1(rows) if rows.shape[1] >= LEAST_WIDTH_FOR_ANGLES else rows
