"""Each class's influence on a run's figures, as it is stored with the first exam's predictions."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from zslbench.metrics.estimate import Estimate, average, harmonic
from zslbench.results.record import Record

Arrays = Mapping[str, Any]


def influence_arrays(figures: Mapping[str, float]) -> dict[str, Any]:
    """Return the arrays that hold the variance over classes of those figures that have one."""
    estimates = {name: figure for name, figure in figures.items() if isinstance(figure, Estimate)}
    arrays: dict[str, Any] = {
        f"influence/{n}": figure.influence for n, figure in enumerate(estimates.values())
    }
    arrays["influence/metric"] = np.array([name.encode() for name in estimates], np.bytes_)
    arrays["influence/freedom"] = np.array([figure.freedom for figure in estimates.values()], np.int64)
    return arrays


def stored_estimate(record: Record, details: Sequence[Arrays], metric: str) -> Estimate | None:
    """Return a run's figure with its variance over classes, if that was stored."""
    names = [name.decode() for name in details[0].get("influence/metric", ())] if details else []
    if metric not in names:
        return None
    number = names.index(metric)
    freedom = int(details[0]["influence/freedom"][number])
    return Estimate(record.mean[metric], details[0][f"influence/{number}"], freedom)


def with_influences(record: Record, details: Sequence[Arrays]) -> list[Arrays]:
    """Lift predictions of format 1. Their tables of classes give the influences on all means over classes."""
    by_task, first_class = [], 0
    for arrays in details:
        by_task.append(_of_class_table(arrays, first_class))
        first_class += len(arrays["class_names"])
    shared = [metric for metric in record.mean if all(metric in figures for figures in by_task)]
    means = {metric: average(figures[metric] for figures in by_task) for metric in shared}
    lifted: list[Arrays] = [{**arrays, "task": position} for position, arrays in enumerate(details)]
    return [{**lifted[0], **influence_arrays(means)}, *lifted[1:]]


def _of_class_table(arrays: Arrays, first_class: int) -> dict[str, float]:
    table = {
        key.removeprefix("classes/"): column for key, column in arrays.items() if key.startswith("classes/")
    }
    classes, seen, rows = table.pop("label") + first_class, table.pop("seen"), table.pop("rows")
    if seen.any():
        u, s = (Estimate.mean_of(table["top1"][side], classes[side]) for side in (~seen, seen))
        return {"u": u, "s": s, "H": harmonic(u, s)}
    return {
        metric: Estimate.mean_of(column, classes, rows if metric.startswith("hit@") else None)
        for metric, column in table.items()
    }
