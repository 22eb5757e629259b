"""What is saved beside a record: its predictions, and what a report needs to draw them without the data."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zslbench.data.task import Task
from zslbench.evaluation.metrics import Floats, Ints
from zslbench.evaluation.stages import Outcome

Samples = Mapping[str, tuple[Floats, Ints]]
_GALLERY_ROWS = 3  # of the best classes, and as many of the worst
_THUMBNAIL = 64
_MOST_SAMPLES, _SAMPLE_WIDTH = 200, 32  # of each kind


def details(outcome: Outcome, tasks: Sequence[Task], samples: Samples) -> list[dict[str, NDArray[Any]]]:
    """The arrays of each task. `samples` are of the last."""
    protocol, found = outcome.test.protocol, []
    for task, result in zip(tasks, outcome.final, strict=True):
        found.append(result.predictions | {"class_names": _text(task.data.class_names)})
        if protocol.kind == "retrieval":
            found[-1] |= _gallery(task, result.predictions, protocol.main_metric)
    found[-1] |= _reduced(samples) if samples else {}
    return found


def _gallery(task: Task, predictions: Mapping[str, NDArray[Any]], metric: str) -> dict[str, NDArray[Any]]:
    order, data = np.argsort(-predictions[f"classes/{metric}"], kind="stable"), task.data
    shown = order if len(order) <= 2 * _GALLERY_ROWS else np.r_[order[:_GALLERY_ROWS], order[-_GALLERY_ROWS:]]
    rows = predictions["top_row"][shown]
    if data.images is not None:
        step = max(1, min(data.images.shape[1:3]) // _THUMBNAIL)
        return {"gallery/query": shown, "gallery/image": data.images[rows][:, :, ::step, ::step]}
    if data.row_names:
        files = _text(data.row_names[row] for row in rows.flat).reshape(rows.shape)
        return {
            "gallery/query": shown,
            "gallery/file": files,
            "gallery/folder": _text([data.about.get("source", "")]),
        }
    return {}


def _reduced(samples: Samples) -> dict[str, NDArray[Any]]:
    """On their leading principal axes, which is all that t-SNE needs."""
    points = np.concatenate([own[:_MOST_SAMPLES] for own, _ in samples.values()])
    left, sizes, _ = np.linalg.svd(points - points.mean(0), full_matrices=False)
    return {
        "samples/point": (left * sizes)[:, :_SAMPLE_WIDTH].astype(np.float32),
        "samples/label": np.concatenate([labels[:_MOST_SAMPLES] for _, labels in samples.values()]),
        "samples/kind": _text(kind for kind, (_, labels) in samples.items() for _ in labels[:_MOST_SAMPLES]),
    }


def _text(words: Iterable[str]) -> NDArray[np.bytes_]:
    return np.array([word.encode(errors="backslashreplace") for word in words])
