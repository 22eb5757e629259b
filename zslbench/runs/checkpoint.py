"""A lifelong run after its last finished stage, so that a broken one need not start again."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import h5py

from zslbench.data.storage import opened
from zslbench.errors import ZslbenchError
from zslbench.evaluation.stages import Evaluation
from zslbench.persistence.exact import ExactDecoder, ExactEncoder
from zslbench.prediction.file import as_bytes, read_array, read_instances, write_instances
from zslbench.support.files import atomically

FORMAT_VERSION = 1


class Checkpoint(NamedTuple):
    """The file is named after the request, so that one left by older code is replaced and does not pile up."""

    path: Path
    identity: str

    def keep(self, evaluation: Evaluation) -> None:
        """It only saves time, so the run goes on without one if the state or the disk does not allow it."""
        with suppress(ZslbenchError, OSError, RuntimeError, RecursionError):
            _write(self, evaluation)

    def restore(self, evaluation: Evaluation) -> bool:
        """Bring a new evaluation to where the saved one stood. If that fails, it is of no further use."""
        with suppress(ZslbenchError, RuntimeError), opened(self.path, "checkpoint", FORMAT_VERSION) as file:
            if file.attrs["identity"] == self.identity:
                _read(file, evaluation)
                return True
        return False


def _write(checkpoint: Checkpoint, evaluation: Evaluation) -> None:
    found = [(outcome.seconds, outcome.scores, outcome.diagnostics) for outcome in evaluation.outcomes]
    state = {"stages": len(evaluation.guard.tasks), "offsets": evaluation.guard.offsets, "found": found}
    # Through a Python file, since HDF5's own driver can crash the process when the disk is full.
    with atomically(checkpoint.path) as partial, partial.open("w+b") as raw, h5py.File(raw, "w") as file:
        file.attrs.update(kind="checkpoint", format_version=FORMAT_VERSION, identity=checkpoint.identity)
        file["state"] = as_bytes(json.dumps(state))
        write_instances(file, "instances", evaluation.guard, ExactEncoder)
        if evaluation.rehearsal:
            write_instances(file, "rehearsal", evaluation.rehearsal, ExactEncoder)


def _read(file: Any, evaluation: Evaluation) -> None:
    state = json.loads(read_array(file, "state").tobytes())
    guard, rehearsal, stages = evaluation.guard, evaluation.rehearsal, state["stages"]
    guard.tasks, guard.offsets = list(evaluation.tasks[:stages]), state["offsets"]
    read_instances(file, "instances", guard, ExactDecoder)
    if rehearsal:
        rehearsal.tasks = evaluation.stand_ins[:stages]
        read_instances(file, "rehearsal", rehearsal, ExactDecoder)
    for outcome, found in zip(evaluation.outcomes, state["found"], strict=True):
        outcome.seconds, outcome.scores, outcome.diagnostics = found
