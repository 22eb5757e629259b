"""A run's identity, its record, and the arrays that are saved beside it."""

import hashlib
import json
import math
import platform
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, listing
from zslbench.evaluation.stages import Evaluation, Outcome
from zslbench.learning.labels import LabelSpace
from zslbench.metrics.ranks import Floats, Ints
from zslbench.results.influence import influence_arrays
from zslbench.results.record import DataStamp, Record, Stage
from zslbench.runs.overlap import crossings

Arrays = dict[str, NDArray[Any]]
Samples = Mapping[str, tuple[Floats, Ints]]
_GALLERY_ROWS = 3  # of the best classes, and as many of the worst
_THUMBNAIL = 64
_MOST_SAMPLES, _SAMPLE_WIDTH = 200, 32  # of each kind


def identity(*parts: object) -> str:
    """Return twenty hexadecimal digits that stand for these JSON values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def data_identity(tasks: Sequence[Task]) -> str:
    """Return the identity of a run's data: its contents, its class split, and which classes its data sets share."""
    labels, shared = LabelSpace(), []
    if len(tasks) > 1:
        shared = [
            labels.identify([task.data.class_names[c] for c in task.classes]).tolist() for task in tasks
        ]
    return identity([(task.digest, task.split) for task in tasks], shared)


def make_record(
    evaluation: Evaluation,
    outcome: Outcome,
    samples: Samples,
    notes: Sequence[str] = (),
    **provenance: object,
) -> tuple[Record, list[Arrays]]:
    """Write down a finished outcome.

    Args:
        evaluation: The training.
        outcome: One protocol's results.
        samples: What the method offers to draw.
        notes: To be printed under the board.
        **provenance: The record's fields that only the caller knows, such as `id`.

    Returns:
        The record, and the arrays of each of its last exams.

    Raises:
        ZslbenchError: If the protocol's summary fails, or lacks one of its metrics.
    """
    model, tasks, protocol, summary = evaluation.model, evaluation.tasks, outcome.protocol, outcome.summary()
    if missing := [metric for metric in protocol.metrics if metric not in summary]:
        raise ZslbenchError(f"Protocol '{protocol.name}' gives no {listing(missing)} from summarise().")
    stages = [
        Stage(
            learned=episode.lesson.name,
            scores={exam: _public(figures) for exam, figures in by_exam.items()},
            diagnostics={key: value if math.isfinite(value) else None for key, value in diagnostics.items()},
        )
        for episode, by_exam, diagnostics in zip(
            outcome.episodes, outcome.stages, outcome.diagnostics, strict=True
        )
    ]
    of_one = {tasks[0].name: {metric: float(summary[metric]) for metric in protocol.metrics}}
    method, sittings = model.method, zip(outcome.episodes[-1].exams, outcome.final, strict=True)
    offered_rows = any(episode.lesson.unlabelled for episode in outcome.episodes)
    all_notes = [*notes, *(note for episode in outcome.episodes for note in episode.notes)]
    fields = {
        "created": datetime.now(UTC),
        "method": method.name,
        "origin": method.origin,
        "lifelong": method.cls.lifelong,
        "joint": evaluation.joint,
        "inductive": offered_rows and not method.cls.transductive,
        "settings": model.settings.model_dump(mode="json"),
        "calibrated": outcome.calibrated,
        "protocol": protocol.name,
        "datasets": [
            DataStamp(
                name=t.name, digest=t.digest, notes=list(t.notes), published="published" in t.data.about
            )
            for t in tasks
        ],
        "split": tasks[0].split,
        "seed": model.guard.seed,
        "scores": stages[-1].scores if len(tasks) > 1 else of_one,
        "mean": _public(summary),
        "stages": stages,
        "seconds": outcome.seconds,
        "state_bytes": model.state_bytes(),
        "warnings": [
            f"{method.name} ended no better than chance on {exam.name} under {protocol.name}."
            for exam, sitting in sittings
            if sitting.at_chance
        ],
        "notes": list(dict.fromkeys([*all_notes, *crossings(model.labels, outcome.episodes)])),
        "environment": _environment(model.guard.device),
    }
    details = _details(outcome)
    details[0] |= influence_arrays(summary)
    if samples:  # they are of the last lesson, so they go with its data set's classes
        exams, learned = outcome.episodes[-1].exams, outcome.episodes[-1].lesson.task.name
        for arrays in [
            arrays for arrays, exam in zip(details, exams, strict=True) if exam.task.name == learned
        ][-1:]:
            arrays |= _reduced(samples)
    return Record.model_validate(fields | provenance), details


def _public(figures: Mapping[str, float]) -> dict[str, float]:
    return {key: float(value) for key, value in figures.items() if not key.startswith("_")}


def _environment(device: torch.device) -> dict[str, str]:
    return {
        "device": torch.cuda.get_device_name(device) if device.type == "cuda" else str(device),
        "threads": str(torch.get_num_threads()),
        "python": platform.python_version(),
        "torch": torch.__version__,
        "zslbench": version("zslbench"),
    }


def _details(outcome: Outcome) -> list[Arrays]:
    """Each exam's predictions, with what a report needs to draw them without the data."""
    found = []
    for exam, sitting in zip(outcome.episodes[-1].exams, outcome.final, strict=True):
        found.append(sitting.predictions | {"class_names": _text(exam.task.data.class_names)})
        if exam.retrieval:
            found[-1] |= _gallery(exam.task, sitting.predictions, outcome.protocol.main_metric)
    return found


def _gallery(task: Task, predictions: Arrays, metric: str) -> Arrays:
    by_class = predictions.get(f"classes/{metric}", predictions["classes/map"])
    order, data = np.argsort(-by_class, kind="stable"), task.data
    shown = order if len(order) <= 2 * _GALLERY_ROWS else np.r_[order[:_GALLERY_ROWS], order[-_GALLERY_ROWS:]]
    rows = predictions["top_row"][shown]
    if data.images is not None:
        step = max(1, min(data.images.shape[1:3]) // _THUMBNAIL)
        return {"gallery/query": shown, "gallery/image": data.images[rows][:, :, ::step, ::step]}
    if data.row_names:
        files = _text(data.row_names[row] for row in rows.flat).reshape(rows.shape)
        folder = _text([data.about.get("source", "")])
        return {"gallery/query": shown, "gallery/file": files, "gallery/folder": folder}
    return {}


def _reduced(samples: Samples) -> Arrays:
    """The samples on their leading principal axes, which is all that t-SNE needs."""
    points = np.concatenate([of_kind[:_MOST_SAMPLES] for of_kind, _ in samples.values()])
    left, sizes, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    return {
        "samples/point": (left * sizes)[:, :_SAMPLE_WIDTH].astype(np.float32),
        "samples/label": np.concatenate([labels[:_MOST_SAMPLES] for _, labels in samples.values()]),
        "samples/kind": _text(kind for kind, (_, labels) in samples.items() for _ in labels[:_MOST_SAMPLES]),
    }


def _text(words: Iterable[str]) -> NDArray[np.bytes_]:
    return np.array([word.encode(errors="backslashreplace") for word in words])
