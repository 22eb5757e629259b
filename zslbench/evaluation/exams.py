"""A model sits one exam: its rows are scored a chunk at a time, and the scores are ranked."""

import re
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from zslbench.data.task import Task
from zslbench.learning.episode import Exam
from zslbench.learning.scoring import Candidates, Scoring, best_columns, chunk_rows
from zslbench.metrics.ranks import Flags, Floats, Ints, Ranking, Ranks
from zslbench.metrics.result import Result, Retrieved
from zslbench.model import Model

_MOST_SCORES_IN_MEMORY = 1 << 28  # bytes
_KEPT = 5  # predictions stored for each row, or for each query
_CURVE_POINTS = 200


class Sitting(NamedTuple):
    """What came of an exam."""

    result: Result | Retrieved
    at_chance: bool
    predictions: dict[str, NDArray[Any]]  # to be stored beside the record


def sit(
    model: Model, exam: Exam, tasks: Sequence[Task], metrics: Sequence[str], calibrated: bool, last: bool
) -> Sitting:
    """Test a model with what it has learned so far.

    Args:
        model: The model.
        exam: The rows and the candidates.
        tasks: The run's data sets, by whose positions classes are numbered.
        metrics: The protocol's, of which some are worked out for each class.
        calibrated: Whether the model's offsets apply.
        last: Whether the predictions are wanted.
    """
    source = model.labels.source(exam.task)
    wanted = {exam.task.name: Candidates(source.space, source.places[exam.classes])}
    for rival in exam.rivals:
        other = model.labels.source(rival)
        wanted.setdefault(rival.name, Candidates(other.space, other.places[rival.classes]))
    in_order = [wanted[task.name] for task in tasks if task.name in wanted]
    scoring = model.scoring(in_order, retrieval=exam.retrieval, calibrated=calibrated)

    rows = np.random.default_rng(model.guard.seed).permutation(exam.rows)
    position = [task.name for task in tasks].index(exam.task.name)
    first_class = sum(len(task.data.semantics) for task in tasks[:position])
    if exam.retrieval:
        return _retrieve(model, scoring, exam, rows, metrics, first_class)

    seen = seen_columns(scoring, [*in_order, wanted[exam.task.name]])
    ranks, tops = rank_rows(model, scoring, exam.task, rows, seen, _KEPT if last else 0)
    labels = exam.task.data.labels[rows]
    lessons = model.labels.first_lessons(source.space)[source.places[labels]]
    result = Result(ranks, labels, lessons, first_class)
    at_chance = _at_chance(float(ranks.hits().mean()), 1 / len(scoring.ids), len(rows))
    if not last:
        return Sitting(result, at_chance, {})
    owners, own_labels = _owners(model, scoring, tasks, exam)
    top_scores, top = map(np.concatenate, zip(*tops, strict=True))
    by_row = {"row": rows, "label": labels, "hit": ranks.hits()}
    by_row |= {"top_label": own_labels[top], "top_task": owners[top], "top_score": top_scores}
    order = np.argsort(rows)
    predictions = {key: values[order] for key, values in by_row.items()}
    return Sitting(
        result, at_chance, predictions | {"task": np.array(position)} | _summaries(result, metrics)
    )


def seen_columns(scoring: Scoring, wanted: Sequence[Candidates]) -> Flags:
    """Return which columns count as seen. Where two spaces differ on a class, the later one decides."""
    seen = np.zeros(scoring.ids.max() + 1, bool)
    for space, places in wanted:
        seen[space.ids[places]] = space.counted_as_seen()[places]
    return seen[scoring.ids]


def rank_rows(
    model: Model, scoring: Scoring, task: Task, rows: Ints, seen: Flags, kept: int = 0
) -> tuple[Ranks, list[tuple[Floats, Ints]]]:
    """Score rows of a data set. Return their ranks, and for each chunk the `kept` best scores and columns."""
    column_of = _columns(model, scoring, task)
    parts, tops = [], []
    for chunk, scores in _scored(scoring, task, rows):
        parts.append(Ranks.of(scores, column_of[task.data.labels[chunk]], seen))
        if kept:
            tops.append(best_columns(scores, kept))
    return Ranks.join(parts), tops


def _columns(model: Model, scoring: Scoring, task: Task) -> Ints:
    """For each of a data set's labels, its column, or -1."""
    source = model.labels.source(task)
    column_of = np.full(len(model.labels.names), -1)
    column_of[scoring.ids] = np.arange(len(scoring.ids))
    return np.where(source.places >= 0, column_of[source.space.ids[source.places]], -1)


def _owners(model: Model, scoring: Scoring, tasks: Sequence[Task], exam: Exam) -> tuple[Ints, Ints]:
    """For each column, a data set's position and its label there. The exam's own data set is preferred."""
    owners, labels = np.zeros((2, len(scoring.ids)), np.int64)
    names = [task.name for task in tasks]
    for task in (*exam.rivals, exam.task):
        column_of = _columns(model, scoring, task)
        present = np.flatnonzero(column_of >= 0)
        owners[column_of[present]], labels[column_of[present]] = names.index(task.name), present
    return owners, labels


def _summaries(result: Result, metrics: Sequence[str]) -> dict[str, NDArray[Any]]:
    """Each class's accuracy, and the curve of s against u if there are both."""
    labels, seen, counts = result.by_class(result.seen)
    arrays: dict[str, NDArray[Any]] = {
        "classes/label": labels,
        "classes/seen": seen > 0,
        "classes/rows": counts,
    }
    cuts = {"top1": 1} | {metric: int(metric[4:]) for metric in metrics if re.fullmatch(r"hit@\d+", metric)}
    for metric, k in cuts.items():
        arrays[f"classes/{metric}"] = result.by_class(100 * result.hits(k))[1]
    if result.seen.any() and not result.seen.all():
        curve = np.stack(result.ranks.curve(), axis=1)
        arrays["curve"] = 100 * curve[np.linspace(0, len(curve) - 1, _CURVE_POINTS).round().astype(int)]
    return arrays


def _retrieve(
    model: Model, scoring: Scoring, exam: Exam, rows: Ints, metrics: Sequence[str], first_class: int
) -> Sitting:
    labels = exam.task.data.labels[rows]
    queries, counts = np.unique(labels, return_counts=True)
    names = [metric for metric in metrics if re.fullmatch(r"map|(map|precision)@[1-9]\d*", metric)]
    by_query: dict[str, list[float]] = {name: [] for name in [*names, "map"]}
    columns, tops, found = _columns(model, scoring, exam.task)[queries], [], 0.0
    for label, scores in zip(queries, _by_column(scoring, exam.task, rows, columns), strict=True):
        ranking = Ranking.of(scores, labels == label)
        for name, values in by_query.items():
            values.append(100 * ranking.metric(name))
        tops.append(best_columns(scores[None], _KEPT))
        found += float(ranking.relevant[: ranking.total].sum())
    result = Retrieved(queries, by_query, first_class)
    top_scores, top = map(np.concatenate, zip(*tops, strict=True))
    predictions = {"label": queries, "top_row": rows[top], "top_score": top_scores, "top_label": labels[top]}
    predictions |= {
        "classes/label": queries,
        "classes/seen": np.zeros(len(queries), bool),
        "classes/rows": counts,
    }
    predictions |= {f"classes/{name}": values for name, values in result.by_query.items()}
    chance = float(np.square(counts / len(rows)).sum())
    return Sitting(result, _at_chance(found / len(rows), chance, len(rows)), predictions)


def _by_column(scoring: Scoring, task: Task, rows: Ints, columns: Ints) -> Iterator[Floats]:
    """The scores of all rows for each of these columns. Too many for memory go through a temporary file."""
    done = 0
    with tempfile.SpooledTemporaryFile() as file:
        if 8 * len(columns) * len(rows) > _MOST_SCORES_IN_MEMORY:
            file.rollover()
        for chunk, scores in _scored(scoring, task, rows):
            for query, values in enumerate(np.ascontiguousarray(scores.T[columns], np.float64)):
                file.seek(8 * (query * len(rows) + done))
                file.write(values.data)
            done += len(chunk)
        file.seek(0)
        for _ in columns:
            yield np.frombuffer(bytearray(file.read(8 * len(rows))))


def _scored(scoring: Scoring, task: Task, rows: Ints) -> Iterator[tuple[Ints, Floats]]:
    chunks = -(-len(rows) // chunk_rows(len(scoring.ids)))
    for chunk in np.array_split(rows, chunks):
        yield chunk, scoring(task.data.features[chunk], keep=False)


def _at_chance(rate: float, chance: float, trials: int) -> bool:
    """Whether a rate of success is within two standard errors of guessing, and nearer to it than to 1."""
    return bool(rate < chance + min(2 * np.sqrt(chance * (1 - chance) / trials), (1 - chance) / 2) < 1)
