"""How each kind of protocol tests one task."""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.task import Task
from zslbench.evaluation import metrics
from zslbench.evaluation.guard import Guard, Query
from zslbench.evaluation.metrics import Floats, Ints, Ranking, Ranks
from zslbench.protocol import Protocol

_CHUNK_ROWS = 2048
_CHUNK_SCORES = 8_000_000
_MOST_SCORES_IN_MEMORY = 1 << 28  # bytes
_KEPT = 5  # predictions stored for each row, or for each query
_CURVE_POINTS = 200


@dataclass(frozen=True)
class Result:
    scores: dict[str, float]  # in percent
    predictions: dict[str, NDArray[Any]]
    at_chance: bool
    best_offset: float = 0.0  # on these very rows, so of use only if they are validation rows


def assess(protocol: Protocol, guard: Guard, position: int, calibrated: bool = False) -> Result:
    """Test the task at `position` with what the guarded method has learned so far."""
    rows = guard.tasks[position].test_rows(with_seen=protocol.generalised)
    rows = np.random.default_rng(guard.seed).permutation(rows)
    if protocol.kind == "retrieval":
        return _retrieve(protocol, guard, position, rows)
    return _classify(protocol, guard, position, rows, calibrated)


def _classify(protocol: Protocol, guard: Guard, position: int, rows: Ints, calibrated: bool) -> Result:
    task, query = guard.tasks[position], Query.ALL if protocol.generalised else Query.UNSEEN
    rivals = range(len(guard.tasks)) if protocol.candidates == "all-tasks" else [position]
    candidates = {rival: guard.tasks[rival].classes(protocol.generalised) for rival in rivals}
    label = np.concatenate(list(candidates.values()))
    owner = np.repeat(list(rivals), [len(labels) for labels in candidates.values()])
    seen = np.concatenate([np.isin(labels, guard.tasks[rival].seen) for rival, labels in candidates.items()])

    parts, tops = [], []
    for chunk, features in _chunks(task, rows, len(label)):
        scores = np.hstack([guard.scores(rival, query, features, calibrated) for rival in rivals])
        columns = np.flatnonzero(owner == position)[task.columns(chunk, candidates[position])]
        parts.append(Ranks.of(scores, columns, seen))
        tops.append(best_columns(scores, _KEPT))
    ranks = Ranks.join(parts)
    top_scores, top = map(np.concatenate, zip(*tops, strict=True))
    by_row = {
        "row": rows,
        "label": task.data.labels[rows],
        "hit": ranks.hits(),
        "top_label": label[top],
        "top_task": owner[top],
        "top_score": top_scores,
    }
    order = np.argsort(rows)
    predictions = {key: values[order] for key, values in by_row.items()}
    predictions |= _accuracy_by_class(protocol, ranks, task.data.labels[rows])
    if protocol.generalised:
        curve = np.stack(metrics.seen_unseen_curve(ranks), axis=1)
        predictions["curve"] = 100 * curve[np.linspace(0, len(curve) - 1, _CURVE_POINTS).round().astype(int)]
    return Result(
        {metric: 100 * metrics.classification(metric, ranks) for metric in protocol.metrics},
        predictions,
        _at_chance(float(ranks.hits().mean()), 1 / len(label), len(rows)),
        metrics.best_offset(ranks) if protocol.generalised else 0.0,
    )


def _accuracy_by_class(protocol: Protocol, ranks: Ranks, labels: Ints) -> dict[str, NDArray[Any]]:
    present, first, place, counts = np.unique(labels, True, True, True)
    cuts = {"top1": 1} | {metric: int(metric[4:]) for metric in protocol.metrics if metric.startswith("hit@")}
    table: dict[str, NDArray[Any]] = {"label": present, "seen": ranks.seen[first], "rows": counts}
    table |= {metric: 100 * np.bincount(place, ranks.hits(k)) / counts for metric, k in cuts.items()}
    return {f"classes/{key}": values for key, values in table.items()}


def _retrieve(protocol: Protocol, guard: Guard, position: int, rows: Ints) -> Result:
    task = guard.tasks[position]
    labels, values, tops, found = task.data.labels[rows], [], [], 0.0
    for label, scores in zip(task.unseen, _by_class(guard, position, rows), strict=True):
        ranking = Ranking.of(scores, labels == label)
        values.append([metrics.retrieval(metric, ranking) for metric in protocol.metrics])
        tops.append(best_columns(scores[None], _KEPT))
        found += float(ranking.relevant[: ranking.total].sum())
    top_scores, top = map(np.concatenate, zip(*tops, strict=True))
    chance = float(np.square(np.bincount(labels) / len(rows)).sum())
    table = {
        "label": task.unseen,
        "seen": np.zeros(len(values), bool),
        "rows": np.bincount(labels)[task.unseen],
    }
    table |= dict(zip(protocol.metrics, 100 * np.transpose(values), strict=True))
    return Result(
        {metric: float(table[metric].mean()) for metric in protocol.metrics},
        {"label": task.unseen, "top_row": rows[top], "top_score": top_scores}
        | {"top_label": task.data.labels[rows[top]]}
        | {f"classes/{key}": column for key, column in table.items()},
        _at_chance(found / len(rows), chance, len(rows)),
    )


def _by_class(guard: Guard, position: int, rows: Ints) -> Iterator[Floats]:
    """The scores of all rows for each unseen class. Too many for memory go through a temporary file."""
    task = guard.tasks[position]
    count, done = len(task.unseen), 0
    with tempfile.SpooledTemporaryFile() as file:
        if 8 * count * len(rows) > _MOST_SCORES_IN_MEMORY:
            file.rollover()
        for chunk, features in _chunks(task, rows, count):
            scores = np.ascontiguousarray(guard.scores(position, Query.RETRIEVAL, features).T, np.float64)
            for column, own in enumerate(scores):
                file.seek(8 * (column * len(rows) + done))
                file.write(own.data)
            done += len(chunk)
        file.seek(0)
        for _ in range(count):
            yield np.frombuffer(bytearray(file.read(8 * len(rows))))


def chunk_rows(classes: int) -> int:
    """How many rows to score at a time against so many classes."""
    return max(1, min(_CHUNK_ROWS, _CHUNK_SCORES // classes))


def _chunks(task: Task, rows: Ints, classes: int) -> Iterator[tuple[Ints, Floats]]:
    for chunk in np.array_split(rows, -(-len(rows) // chunk_rows(classes))):
        yield chunk, task.data.features[chunk]


def best_columns(scores: Floats, count: int) -> tuple[Floats, Ints]:
    values, columns = torch.from_numpy(scores).topk(min(count, scores.shape[1]))
    return values.numpy(), columns.numpy()


def _at_chance(rate: float, chance: float, trials: int) -> bool:
    """Whether a rate of success is within two standard errors of guessing, and nearer to it than to 1."""
    return bool(rate < chance + min(2 * np.sqrt(chance * (1 - chance) / trials), (1 - chance) / 2) < 1)
