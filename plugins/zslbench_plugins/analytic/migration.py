"""From version 0 of the saved state, in which each task had a model of its own, to version 1."""

import torch

from zslbench import Classes, State, Stored
from zslbench_plugins.analytic.classifier.evidence import Evidence
from zslbench_plugins.analytic.classifier.geometry import Geometry
from zslbench_plugins.analytic.classifier.head import USUAL_LEAN, Head
from zslbench_plugins.analytic.classifier.space import Space
from zslbench_plugins.analytic.settings import AnalyticSettings
from zslbench_plugins.analytic.statistics import Known, Scatter
from zslbench_plugins.analytic.whitening import feature_variances

_PRECISION = 0.01  # with which later trials find the old weights held, for each class behind them


def from_separate_tasks(old: Stored) -> State:
    """Return the state in which each task is a space, with the same scores within it as before.

    Every clue of version 0 still exists, so its projections and weights are carried over. It kept no
    counts, so each class is given the average one, and one scatter for all tasks.
    """
    settings, tasks = AnalyticSettings(**old.settings), old.state["tasks"]
    scatter = Scatter(**old.state["shared"])
    count = 1 + scatter.freedom / sum(len(task["means"]) for task in tasks)
    spaces = {
        classes.space: _space(task, classes, count, scatter, settings).state()
        for task, classes in zip(tasks, old.tasks, strict=True)
    }
    alone = len(spaces) == 1
    return {
        "scaling": {"power": settings.power},
        "spaces": spaces,
        "clusters": {},
        "latest": old.tasks[0].space if alone else None,
        "scatter": scatter._asdict() if alone else None,
        "earlier": None if alone else scatter._asdict(),
    }


def _space(
    task: State, classes: Classes, count: float, scatter: Scatter, settings: AnalyticSettings
) -> Space:
    means = task["means"]
    known = Known(classes.ids, classes.semantics, torch.full_like(means[:, 0], count), means)
    projections = [subspace["projection"] for subspace in task["evidence"]["subspaces"]]
    geometry = Geometry(projections, feature_variances(scatter), noise=0.0)
    evidence = Evidence(known, geometry, classes.semantics[:0], None, settings)
    weights = dict.fromkeys([*evidence.by_rows.clues, *evidence.by_vector.clues], 0.0)
    seen, unseen = _clue_names(settings)
    weights.update(zip(seen, task["head"]["seen"].tolist(), strict=True))
    weights.update(zip(unseen, task["head"]["unseen"].tolist(), strict=True))
    weights["vector: offset"] = task["head"]["offset"] - USUAL_LEAN
    head = Head.of(weights, means, _PRECISION * len(means))
    return Space(known, geometry, head, head, None)


def _clue_names(settings: AnalyticSettings) -> tuple[list[str], list[str]]:
    """The clues for seen and for unseen classes, in the order of version 0's weights."""
    subspaces = [str(index) for index in range(len(settings.shrinkages))]
    seen = [f"cosine {index}" for index in subspaces] + [
        "distance",
        "log distance",
        "row length",
        "mean length",
    ]
    views = [*subspaces, "damped"] if settings.damping else subspaces
    unseen = [f"cosine {kernel} {view}" for kernel in settings.kernels for view in views]
    if settings.convex:
        unseen += ["convex 5", "convex 15"]
    if settings.hubness:
        unseen += ["crowding", "reach", "variance"]
    return [f"rows: {name}" for name in seen], [f"vector: {name}" for name in unseen]
