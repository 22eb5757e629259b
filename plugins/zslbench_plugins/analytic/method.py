"""Learning a task from its statistics, and scoring by what is kept."""

from collections.abc import Iterable, Iterator, Mapping
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from zslbench import Classes, Method, Range, Scorer, Train
from zslbench.training import Moments, log_probabilities, span, unit
from zslbench_plugins.analytic.evidence import Clue, Evidence, Located, measured
from zslbench_plugins.analytic.gate import task_gate
from zslbench_plugins.analytic.head import Head, Trial
from zslbench_plugins.analytic.settings import AnalyticSettings
from zslbench_plugins.analytic.statistics import Reserve, Scatter, class_means, summarise


class Learned(NamedTuple):
    """One task's model. Later tasks never change it."""

    means: Tensor
    evidence: Evidence
    head: Head


class Analytic(Method):
    lifelong = True
    settings: AnalyticSettings = AnalyticSettings()
    search_space: ClassVar = {
        "power": Range(0.25, 1),
        "damping": Range(0.1, 10, log=True),
        "sharing": Range(0.1, 10, log=True, later_tasks=True),
    }

    def __init__(self) -> None:
        self.tasks: list[Learned] = []
        self.shared: Scatter | None = None

    def fit(self, train: Train) -> None:
        self.fit_chunks(train.chunks(), train.classes)

    def fit_chunks(self, chunks: Iterable[tuple[Tensor, Tensor]], classes: Classes) -> None:
        """Learn the next task in one pass over (features, labels) chunks, in memory that they do not grow."""
        semantics = classes.semantics
        with span(0, 0.3):
            moments, reserve = summarise(chunks, len(semantics), self._scaled)
        scatter, means = Scatter.of(moments, semantics), class_means(moments).to(semantics)
        evidence = self._evidence(means, semantics, scatter)
        head = Head.start(
            list(evidence.seen_clues()), list(evidence.unseen_clues(semantics[:1])), self.device
        )
        if trials := list(self._trials(moments, reserve, semantics)):
            head = (head.fitted(trials) if self.settings.head else head).balanced(trials)
        self.tasks.append(Learned(means, evidence, head))
        self.shared = scatter.plus(self.shared)

    def scorer(self, classes: Classes) -> Scorer:
        """Log probabilities of the task and the class together."""
        _, evidence, head = self.tasks[classes.task]
        seen = list(evidence.seen_clues())
        unseen = list(evidence.unseen_clues(classes.semantics[~classes.seen]))
        with_seen = bool(classes.seen.any())
        gate = (
            task_gate([task.means for task in self.tasks], self.shared)
            if self.shared and self.tasks[1:]
            else None
        )

        def score(features: Tensor) -> Tensor:
            rows = self._scaled(features)
            located = evidence.locate(rows)
            logits = _weighed(unseen, head.unseen, located) + head.offset
            if with_seen:
                logits = torch.cat([_weighed(seen, head.seen, located), logits], dim=1)
            return log_probabilities(logits) + (gate(rows)[:, classes.task, None] if gate else 0)

        return score

    def diagnostics(self) -> Mapping[str, float]:
        return {"offset": self.tasks[-1].head.offset}

    def _scaled(self, features: Tensor) -> Tensor:
        # sign(x) |x|^p as x |x|^(p - 1): for the square root that is a reciprocal one, which is faster.
        return unit(features.abs().clamp_min_(1e-30).pow_(self.settings.power - 1).mul_(features))

    def _evidence(self, means: Tensor, semantics: Tensor, scatter: Scatter) -> Evidence:
        """Earlier tasks' covariance is a prior worth as many rows as there are dimensions."""
        pooled = scatter.plus(self.shared, self.settings.sharing * means.shape[1])
        return Evidence(means, semantics, pooled, self.settings)

    def _trials(self, moments: Moments, reserve: Reserve, semantics: Tensor) -> Iterator[Trial]:
        """Refit without some classes and some rows of the others, and measure those rows' clues.

        The folds are fixed, so that a task's model depends on neither the seed nor its place in the order.
        """
        count, folds = len(semantics), self.settings.folds
        order = torch.randperm(count, generator=torch.Generator().manual_seed(0)).to(self.device)
        held_count = max(-(-count // folds), min(2, count - 2))  # two, so that unseen classes have a rival
        several = (moments.counts > 1).to(self.device)[reserve.labels]
        for fold in range(folds if count > 2 else 0):
            unseen = (order - fold * count // folds) % count < held_count
            held_seen = (
                ~unseen[reserve.labels] & several & ((reserve.places + reserve.labels) % folds == fold)
            )
            if not held_seen.any():
                continue
            with span(0.3 + 0.7 * fold / folds, 0.3 + 0.7 * (fold + 1) / folds):
                held = held_seen | unseen[reserve.labels]
                rows, labels = reserve.rows[held], reserve.labels[held]
                rest = moments - Moments.of(rows, labels, count)
                means = class_means(rest).to(rows)[~unseen]
                evidence = self._evidence(means, semantics[~unseen], Scatter.of(rest, rows))
                located = evidence.locate(rows)
                trial = Trial(
                    measured(evidence.seen_clues(), located),
                    measured(evidence.unseen_clues(semantics[unseen]), located),
                    unseen.argsort(stable=True).argsort()[labels],
                )
            yield trial


def _weighed(clues: list[Clue], weights: Tensor, located: Located) -> Tensor:
    """The weighted sum of the clues, holding one at a time."""
    total = weights[0] * clues[0].measure(located)
    for weight, clue in zip(weights[1:], clues[1:], strict=True):
        total.addcmul_(clue.measure(located), weight)
    return total
