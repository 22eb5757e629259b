"""A run after a finished stage, so that a broken one need not start again."""

import json
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from zslbench.errors import ZslbenchError
from zslbench.evaluation.stages import Evaluation
from zslbench.learning.file import as_bytes, read_array
from zslbench.metrics.estimate import Estimate, same_length
from zslbench.model import Model
from zslbench.support.hdf5 import created, opened

FORMAT_VERSION = 2
_ALWAYS_KEPT = 4  # stages. Later ones are kept when that takes under a tenth of the time that it protects.


class Checkpoint:
    """A file for one training. It only saves time, so a run goes on without one if need be.

    Args:
        path: Named after the request, so that one left by older code is replaced and does not pile up.
        identity: Of the training and its tests. A file of another identity is not used.
    """

    def __init__(self, path: Path, identity: str) -> None:
        self.path, self._identity = path, identity
        self._due = 0.0

    def keep(self, evaluation: Evaluation) -> None:
        """Save where an evaluation stands, if its method's state and the disk allow it."""
        began = perf_counter()
        if len(evaluation.model.labels.taught) > _ALWAYS_KEPT and began < self._due:
            return
        if any(outcome.unsuitable for outcome in evaluation.outcomes):
            return
        with (
            suppress(ZslbenchError, OSError, RuntimeError, RecursionError),
            created(self.path, "checkpoint", FORMAT_VERSION) as file,
        ):
            file.attrs["identity"] = self._identity
            evaluation.model.write(file.create_group("model"), resumable=True)
            if evaluation.understudy:
                evaluation.understudy.write(file.create_group("understudy"), resumable=True)
            _write_outcomes(file, evaluation)
        self._due = perf_counter() + 10 * (perf_counter() - began)

    def restore(self, evaluation: Evaluation) -> None:
        """Bring a new evaluation to where the saved one stood. With no sound file, it stays as it is."""
        with suppress(ZslbenchError, RuntimeError), opened(self.path, "checkpoint", FORMAT_VERSION) as file:
            if file.attrs["identity"] != self._identity:
                return
            model, understudy = Model.read(file["model"], evaluation.model.guard), evaluation.understudy
            if understudy:
                understudy = Model.read(file["understudy"], understudy.guard)
            found = _read_outcomes(file)
            evaluation.model, evaluation.understudy = model, understudy
            for outcome, saved in zip(evaluation.outcomes, found, strict=True):
                outcome.seconds, outcome.stages, outcome.diagnostics = saved


def _write_outcomes(file: Any, evaluation: Evaluation) -> None:
    """An estimate is written as its value, its degrees of freedom and its row among the influences."""
    influences = [np.zeros(1)]

    def plain(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        if not isinstance(value, Estimate):
            return value
        influences.append(value.influence)
        return [float(value), value.freedom, len(influences) - 1]

    found = [(o.seconds, [plain(stage) for stage in o.stages], o.diagnostics) for o in evaluation.outcomes]
    file["outcomes"], file["influences"] = as_bytes(json.dumps(found)), same_length(influences)


def _read_outcomes(file: Any) -> list[Any]:
    influences = read_array(file, "influences")

    def revived(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: revived(item) for key, item in value.items()}
        return Estimate(value[0], influences[value[2]], value[1]) if isinstance(value, list) else value

    found = json.loads(read_array(file, "outcomes").tobytes())
    return [
        (seconds, [revived(stage) for stage in stages], diagnostics) for seconds, stages, diagnostics in found
    ]
