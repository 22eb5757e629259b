"""Probabilities from any method's scores, and the judgement that a row belongs to none of the classes."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from zslbench.learning.labels import Space
from zslbench.learning.learner import Learner
from zslbench.learning.scoring import best_columns
from zslbench.learning.survey import KEPT_GAPS, Trials, at_length_1, comparable, row_lengths
from zslbench.metrics.ranks import Flags, Floats, Ints

REFUSED_SHARE = 0.05
"""Of the held-out rows of known classes, how many fall below the threshold."""

FEWEST_TRIALS = 10
_PROBABILITY_WEIGHT = 4.0  # beside clues whose standard deviation is 1
_LEAD_OVER_BACKGROUND = 5.0  # in logits: what a name must lead words such as "something" by
_SPREAD_OF_LEADS = 4.0
_UNCHECKED_SHARPNESS = 2.0  # for scores of unknown scale, per standard deviation of a row's scores


class Threshold(NamedTuple):
    """A weighted sum of clues, and the level below which a row is none of the classes."""

    weights: Floats
    level: float
    spread: float

    def familiarity(self, clues: Floats) -> Floats:
        """Return a number from 0 to 1 for each row of clues, which is 0.5 at the level."""
        distance = (clues @ self.weights - self.level) / self.spread
        return np.asarray(0.5 + 0.5 * distance / (1 + abs(distance)))  # never rounds to 0, so it still ranks


class Clues:
    """Measures how well rows fit the class that each was given.

    Args:
        model: The model.
        ids: The class of each column of scores.
    """

    def __init__(self, model: Learner, ids: Ints) -> None:
        self._ids, self._means = ids, model.survey.means
        self._counts = np.pad(model.survey.counts, (0, len(model.labels.names)))[ids]
        self._vectors, self._references = None, None
        self.has_background = np.zeros(len(ids), bool)
        if shared := [space for space in model.labels.spaces if space.same_space]:
            shape = len(model.labels.names), shared[0].semantics.shape[1]
            vectors, references = np.zeros(shape, np.float32), np.zeros(shape, np.float32)
            for space in shared:
                directions = at_length_1(space.semantics)
                vectors[space.ids] = space.logit_scale * directions
                others = space.background if len(space.background) else directions
                references[space.ids] = space.logit_scale * others.mean(axis=0)
                self.has_background[np.isin(ids, space.ids)] = bool(len(space.background))
            self._vectors, self._references = vectors, references

    def __call__(self, features: Floats, columns: Ints) -> tuple[Flags, Floats]:
        """Return whether each row's class has examples, and the row's two clues, as `Trials` holds them."""
        ids, counts = self._ids[columns], self._counts[columns]
        by_examples, clues = counts > 0, np.zeros((len(features), 2), np.float32)
        if by_examples.any():
            distances = row_lengths(comparable(features[by_examples]) - self._means[ids[by_examples]])
            # The mean of a few rows is itself off centre, which lengthens every distance to it by this factor.
            clues[by_examples, 0] = -distances / np.sqrt(1 + 1 / counts[by_examples])
        if self._vectors is not None and self._references is not None:
            vectors = self._vectors[ids] - self._references[ids] * ~by_examples[:, None]
            clues[:, 1] = np.einsum("ij,ij->i", at_length_1(features), vectors)
        return by_examples, clues

    def trials(self, features: Floats, scores: Floats, true_ids: Ints) -> Trials:
        """Return what is kept of the scores of held-out rows."""
        rivals = scores.shape[1] - 1
        best, columns = best_columns(scores, KEPT_GAPS)
        gaps = np.zeros((len(scores), KEPT_GAPS), np.float32)
        gaps[:, : best.shape[1] - 1] = best[:, :1] - best[:, 1:]
        if (others := scores.shape[1] - KEPT_GAPS) > 0:
            rest = scores.sum(axis=1, dtype=np.float64) - best.sum(axis=1, dtype=np.float64)
            gaps[:, -1] = (best[:, 0] - rest / others).clip(gaps[:, -2])
        right = self._ids[columns[:, 0]] == true_ids
        return Trials(true_ids, right, gaps, np.full(len(scores), rivals), *self(features, columns[:, 0]))


class Confidence:
    """What a model's trials say of its scores.

    Attributes:
        sharpness: The factor from scores to logits, or None if there are too few trials to choose one.
        thresholds: For answers with examples (True) and without, where there are enough trials.
    """

    def __init__(self, trials: Trials, spaces: Sequence[Space]) -> None:
        contested = trials.only(trials.rivals > 0)
        self._all_shared = all(space.same_space for space in spaces)
        self.sharpness = _best_sharpness(contested) if len(contested.ids) >= FEWEST_TRIALS else None
        self.thresholds: dict[bool, Threshold] = {}
        for by_examples in (True, False):
            alike = trials.only(trials.by_examples == by_examples)
            if len(alike.ids) >= FEWEST_TRIALS:
                self.thresholds[by_examples] = _threshold(alike, self.sharpness)

    def probabilities(self, scores: Floats) -> Floats:
        """Return each row's probabilities, which add up to 1 and are in the order of its scores."""
        scores = scores.astype(np.float64)
        logits = self._unchecked_logits(scores) if self.sharpness is None else self.sharpness * scores
        odds = np.exp(logits - logits.max(axis=1, keepdims=True))
        return np.asarray(odds / odds.sum(axis=1, keepdims=True))

    def familiarity(self, by_examples: Flags, clues: Floats, best: Floats, has_background: Flags) -> Floats:
        """Return a number from 0 to 1 for each row. Below 0.5 it is none of the classes.

        Args:
            by_examples: Whether its answer has examples.
            clues: How well it fits that answer.
            best: The answer's probability.
            has_background: Whether the answer's vector was compared with background words.
        """
        all_clues = np.column_stack([clues, best])
        # With nothing to choose a threshold by, rows are still ranked, and none is turned away.
        leads = np.where(by_examples, 0, clues[:, 1].clip(0))
        found = Threshold(np.ones(2), 0, _SPREAD_OF_LEADS).familiarity(np.column_stack([leads, best]))
        for kind, threshold in self.thresholds.items():
            found[by_examples == kind] = threshold.familiarity(all_clues[by_examples == kind])
        by_name = ~by_examples & has_background
        by_background = Threshold(np.array([0, 1, 0]), _LEAD_OVER_BACKGROUND, _SPREAD_OF_LEADS)
        found[by_name] = by_background.familiarity(all_clues[by_name])
        return found

    def _unchecked_logits(self, scores: Floats) -> Floats:
        """Take scores for what they seem to be: probabilities, logits, or numbers on a scale of their own."""
        are_probabilities = (scores >= 0).all(axis=1) & (abs(scores.sum(axis=1) - 1) < 1e-3)
        are_logits = self._all_shared | (abs(np.logaddexp.reduce(scores, axis=1)) < 1e-3)
        scales = np.where(are_logits, 1, scores.std(axis=1).clip(1e-30) / _UNCHECKED_SHARPNESS)
        logits = scores / scales[:, None]
        logits[are_probabilities] = np.log(scores[are_probabilities].clip(1e-300))
        return logits


def _best_probability(trials: Trials, sharpness: float) -> Floats:
    """The probability that each trial's answer gets."""
    weights = (np.arange(KEPT_GAPS) < trials.rivals[:, None]).astype(np.float64)
    weights[:, -1] = (trials.rivals - KEPT_GAPS + 1).clip(0)
    return np.asarray(1 / (1 + (weights * np.exp(-sharpness * trials.gaps.astype(np.float64))).sum(axis=1)))


def _best_sharpness(trials: Trials) -> float:
    """The factor that brings the answers' probabilities closest to whether they were right."""
    # As in Platt's scaling, a few trials that were all right do not make an answer certain.
    doubt = 1 / (len(trials.ids) + 2)
    targets = np.where(trials.right, 1 - doubt, doubt)
    best = 1 / (float(trials.gaps[:, 0].mean()) or 1)
    for step in (2, 2 ** (1 / 10)):
        tried = best * step ** np.arange(-10.0, 11.0)
        best = tried[np.argmin([np.square(_best_probability(trials, s) - targets).mean() for s in tried])]
    return float(best)


def _threshold(trials: Trials, sharpness: float | None) -> Threshold:
    spreads = trials.clues.std(axis=0, dtype=np.float64)
    weights = np.r_[np.divide(1, spreads, out=np.zeros(2), where=spreads > 1e-9), 0]
    best = np.zeros(len(trials.ids))
    if sharpness is not None:
        weights[-1], best = _PROBABILITY_WEIGHT, _best_probability(trials, sharpness)
    sums = np.column_stack([trials.clues, best]) @ weights
    spread = max(float(sums.std()), 0.5)
    rank = int(REFUSED_SHARE * (len(sums) + 1))  # a new row falls below the k-th of n with the chance k/(n+1)
    level = np.sort(sums)[rank - 1] - 1e-4 if rank else sums.min() - spread / 2
    return Threshold(weights, float(level), spread)
