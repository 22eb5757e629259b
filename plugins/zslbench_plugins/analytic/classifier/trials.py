"""Folds in which some known classes play unseen, and some rows of the others play test rows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace

import torch
from torch import Tensor

from zslbench.training import span
from zslbench_plugins.analytic.classifier.evidence import Evidence
from zslbench_plugins.analytic.classifier.geometry import Geometry
from zslbench_plugins.analytic.classifier.head import Trial
from zslbench_plugins.analytic.settings import AnalyticSettings
from zslbench_plugins.analytic.statistics import Known, Reserve, Scatter, without

_RIVALS = 12  # the classes of each kind, seen and unseen, that a row is tried against
_HALF_WEIGHT = 2  # a class that brings so many rows counts half as much as one that brings very many
_ENOUGH_ROWS = 1200  # in a shared space, about so many held-out rows end the folds


def trials(
    known: Known,
    scatter: Scatter,
    reserve: Reserve,
    logit_scale: float | None,
    weights: Mapping[str, float],
    settings: AnalyticSettings,
) -> Iterator[Trial]:
    """Take some of the latest task's rows out of the statistics again, and measure their clues.

    The classes of earlier tasks take part as rivals, which needs only their means. The folds are fixed, so
    that the model does not depend on the seed.

    Args:
        known: All classes of the space, the latest task's included.
        scatter: Likewise.
        reserve: Rows of the latest task, whose labels are positions in `known`.
        logit_scale: None unless the class vectors lie in the features' space.
        weights: The clues' weights so far, by which each row's strongest rivals are found.
        settings: The method's.

    Yields:
        A trial for each fold that holds a row.
    """
    folds, hidden = settings.folds, _hidden(len(known.ids), settings.folds).to(known.ids.device)
    can_be_seen = known.counts[reserve.labels] > 1
    shares = 0.5 / (reserve.labels.bincount()[reserve.labels] + _HALF_WEIGHT)
    times_hidden = hidden.sum(0)[reserve.labels]
    if logit_scale is not None:  # there are fewer weights, and the names alone come close
        hidden = hidden[: math.ceil(_ENOUGH_ROWS * folds / (2 * len(shares)))]
        shares *= folds / len(hidden)
    for fold, unseen in enumerate(hidden):
        as_unseen = unseen[reserve.labels]
        held = as_unseen | (can_be_seen & (reserve.places % folds == fold))
        if not held.any():
            continue
        with span(fold / folds, (fold + 1) / folds):
            rows, labels = reserve.rows[held], reserve.labels[held]
            rest, rest_scatter = without(known, scatter, rows, labels)
            # A count that fell with the held rows would give their class away.
            rest = replace(rest, counts=known.counts).only(~unseen)
            geometry = Geometry.of(rest, rest_scatter, logit_scale is not None, settings)
            evidence = Evidence(rest, geometry, known.semantics[unseen], logit_scale, settings)
            # Over all folds, a class counts as much in one role as in the other.
            balance = torch.where(as_unseen, 1 / times_hidden, folds / (folds - times_hidden))
            columns = unseen.argsort(stable=True).argsort()[labels]
            trial = _trial(evidence, weights, rows, columns, (shares * balance)[held], can_be_seen[held])
        yield trial


def _hidden(classes: int, folds: int) -> Tensor:
    """Which classes play unseen (folds, classes). Two at least stay seen, and if possible two are hidden."""
    order = torch.randperm(classes, generator=torch.Generator().manual_seed(0))
    count = min(max(math.ceil(classes / folds), 2), classes - 2)
    return torch.stack([(order - fold * classes // folds) % classes < count for fold in range(folds)])


def _trial(
    evidence: Evidence,
    weights: Mapping[str, float],
    rows: Tensor,
    labels: Tensor,
    shares: Tensor,
    can_be_seen: Tensor,
) -> Trial:
    """A class's only row meets no seen class. It never plays a seen row, so it would teach a bias."""
    views, seen = evidence.views(rows), len(evidence.by_rows.shares)
    logits = evidence.logits(weights)(views).scatter_(1, labels[:, None], -torch.inf)
    unseen = logits.shape[1] - seen
    seen_rivals = logits[:, :seen].topk(min(_RIVALS, seen)).indices
    unseen_rivals = seen + logits[:, seen:].topk(min(_RIVALS, unseen)).indices
    columns = torch.cat([labels[:, None], seen_rivals, unseen_rivals], dim=1)
    measured = evidence.by_rows.measured(views, columns) | evidence.by_vector.measured(views, columns)
    clues = torch.stack([measured[name] for name in weights], dim=-1)
    barred = (columns == labels[:, None]) | (~can_be_seen[:, None] & (columns < seen))
    barred[:, 0] = False
    return Trial(clues - clues[:, :1], columns >= seen, barred, math.log(seen / max(unseen, 1)), shares)
