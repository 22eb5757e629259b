"""Scores made by any other code, judged like a method's."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.finding import DatasetSpec, find_datasets
from zslbench.data.importing.arrays import as_text, is_numpy, read_numpy
from zslbench.data.importing.sheet import read_sheet
from zslbench.data.rows import Block, DiskRows
from zslbench.data.task import Task
from zslbench.discovery.lookup import ProtocolSpec, find_protocol
from zslbench.discovery.registry import Registry
from zslbench.discovery.source import source_digest
from zslbench.errors import ZslbenchError, listing
from zslbench.evaluation.guard import Guard
from zslbench.evaluation.stages import Evaluation, Test
from zslbench.method import Classes, Method, Scorer, Settings, Train
from zslbench.results.record import Record
from zslbench.results.store import Store
from zslbench.runs.details import details
from zslbench.runs.plan import check_fit
from zslbench.runs.recording import identity, make_record
from zslbench.support.arguments import items
from zslbench.support.config import results_folder
from zslbench.support.randomness import streams_restored


@dataclass(frozen=True)
class Submission:
    """The options of `zslbench score`."""

    scores: Path
    dataset: DatasetSpec
    protocol: ProtocolSpec | Sequence[ProtocolSpec]
    name: str | None = None
    seed: int = 0
    chosen_on_test: bool = False
    results: str | Path | None = None


class _ScoreRows(DiskRows):
    """The submitted scores in the place of a task's features, at their own precision."""

    def __init__(self, scores: NDArray[Any], rows: NDArray[np.int64], count: int) -> None:
        self.scores, self.places, self.shape = scores, np.zeros(count, np.int64), (count, scores.shape[1])
        self.places[rows] = np.arange(len(rows))

    def __getitem__(self, rows: NDArray[Any]) -> Block:
        return np.asarray(self.scores[self.places[rows]])


class _Submitted(Method):
    """Its rows are the scores, and a class's vector is the number of its column."""

    def fit(self, train: Train) -> None:
        pass

    def scorer(self, classes: Classes) -> Scorer:
        return lambda rows: rows[:, classes.semantics[:, 0].long()]


def judge(submission: Submission) -> list[Record]:
    registry = Registry.discover()
    protocols = [find_protocol(spec, registry) for spec in items(submission.protocol)]
    datasets = find_datasets(submission.dataset, registry)
    if len(datasets) != 1 or not protocols or any(protocol.kind == "lifelong" for protocol in protocols):
        raise ZslbenchError("One file of scores can be judged on one data set, under zsl, retrieval or gzsl.")
    task = Task.load(datasets[0])
    for protocol in protocols:
        check_fit(protocol, [task])
    scores, stand_in = _matched(submission.scores, task, any(protocol.generalised for protocol in protocols))
    name, device = submission.name or submission.scores.stem, torch.device("cpu")
    guard = Guard(name, _Submitted, Settings(), device, submission.seed)
    with streams_restored(device):
        outcomes = Evaluation(guard, [stand_in], [Test(protocol) for protocol in protocols]).finish()

    store, source, records = Store(results_folder(submission.results)), source_digest(_Submitted), []
    selection = "test" if submission.chosen_on_test else "validation"
    content = hashlib.sha256(np.ascontiguousarray(scores).data).hexdigest()
    for outcome in outcomes:
        run_id = identity([name, source, content, selection], [outcome.test], submission.seed, [task])
        record = make_record(
            outcome,
            guard,
            id=run_id,
            origin="external",
            source=source,
            selection=selection,
            external=True,
        )
        store.save(record, details(outcome, guard.tasks, {}))
        records.append(record)
    return records


def _matched(path: Path, task: Task, with_seen: bool) -> tuple[NDArray[Any], Task]:
    """The scores of the test rows for the candidate classes, and a task whose features they are."""
    scores, ids, classes = _read(path)
    data, rows, labels = task.data, task.test_rows(with_seen), task.classes(with_seen)
    for what, given in (("row", ids), ("class", classes)):
        if repeated := [key for key, count in Counter(given).items() if count > 1]:
            raise ZslbenchError(f"{path} has the {what} {listing(repeated)} more than once.")
    by_name = bool(data.row_names) and not set(ids).isdisjoint(data.row_names)
    wanted = [data.row_names[row] if by_name else str(row + 1) for row in rows]
    place = {key: index for index, key in enumerate(ids)}
    missing = [key for key in wanted if key not in place]
    if missing or (not by_name and "0" in place):
        problem = f"lacks the test rows {listing(missing)}" if missing else "has a row 0"
        raise ZslbenchError(
            f"{path} {problem}. Identify a row by its number in {task.name}, counting from 1 as the split "
            "file does, or by its image file's name."
        )
    candidates = [data.class_names[label] for label in labels]
    if None in names.find(candidates, classes) and all(map(str.isdecimal, classes)) and "0" not in classes:
        candidates = [str(label + 1) for label in labels]
    columns = names.join(candidates, classes, f"the classes of {path} (names, or labels counting from 1)")
    scores = scores[np.ix_([place[key] for key in wanted], columns)]
    if len(bad := np.flatnonzero(~np.isfinite(scores).all(axis=1))):
        raise ZslbenchError(
            f"{path} has scores that are not finite for row {listing(wanted[row] for row in bad)}."
        )
    numbers = np.zeros((len(data.semantics), 1), np.float32)
    numbers[labels, 0] = np.arange(len(labels))
    features = _ScoreRows(scores, rows, len(data.labels))
    return scores, replace(
        task, data=replace(data, features=features, semantics=numbers, trainval=data.trainval[:1])
    )


def _read(path: Path) -> tuple[NDArray[Any], list[str], list[str]]:
    if not is_numpy(path):
        sheet = read_sheet(path, keyed=True)
        return sheet.numbers, sheet.texts[0].cells, sheet.headings
    arrays = read_numpy(path)
    if not {"scores", "rows", "classes"} <= arrays.keys():
        raise ZslbenchError(
            f"{path} must hold the arrays scores, rows and classes: nothing is matched by position."
        )
    scores, ids, classes = arrays["scores"], as_text(arrays["rows"]), as_text(arrays["classes"])
    if scores.shape != (len(ids), len(classes)) or scores.dtype.kind not in "biuf":
        raise ZslbenchError(
            f"{path}: scores must be numbers of shape (rows, classes) = {(len(ids), len(classes))}."
        )
    return scores.astype(np.result_type(scores, np.float32)), ids, classes
