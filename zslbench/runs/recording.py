"""A run's identity, and its record."""

import hashlib
import json
import math
import platform
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import torch

from zslbench.data.task import Task
from zslbench.evaluation.guard import Guard
from zslbench.evaluation.stages import Outcome, Test
from zslbench.results.record import DataStamp, Record, Stage


def identity(method: Sequence[object], tests: Sequence[Test], seed: int, tasks: Sequence[Task]) -> str:
    """A run has one test. With none, this is the identity of the training alone."""
    tested = [(test.protocol.fingerprint, test.calibrated) for test in tests]
    parts = [*method, tested, seed, [task.digest for task in tasks]]
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:20]


def make_record(outcome: Outcome, guard: Guard, **provenance: object) -> Record:
    """`provenance` holds the fields that the guard and the outcome do not know."""
    method, protocol, names = guard.instances[0], outcome.test.protocol, [task.name for task in guard.tasks]
    stages = [
        Stage(
            scores=dict(zip(names, scores, strict=False)),
            diagnostics={key: value if math.isfinite(value) else None for key, value in figures.items()},
        )
        for scores, figures in zip(outcome.scores, outcome.diagnostics, strict=True)
    ]
    at_chance = [name for name, result in zip(names, outcome.final, strict=True) if result.at_chance]
    device = torch.cuda.get_device_name(method.device) if method.device.type == "cuda" else str(method.device)
    fields = {
        "created": datetime.now(UTC),
        "method": guard.name,
        "lifelong": method.lifelong,
        "settings": method.settings.model_dump(mode="json"),
        "selection": method.selection,
        "calibrated": outcome.test.calibrated,
        "protocol": protocol.name,
        "protocol_definition": protocol,
        "datasets": [
            DataStamp(
                name=t.name, digest=t.digest, notes=list(t.notes), published="published" in t.data.about
            )
            for t in guard.tasks
        ],
        "seed": guard.seed,
        "scores": stages[-1].scores,
        "mean": outcome.mean(),
        "stages": stages,
        "seconds": outcome.seconds,
        "state_bytes": guard.state_bytes(),
        "warnings": [
            f"{guard.name} ended no better than chance on {name} under {protocol.name}." for name in at_chance
        ],
        "environment": {
            "device": device,
            "threads": str(torch.get_num_threads()),
            "python": platform.python_version(),
            "torch": torch.__version__,
            "zslbench": version("zslbench"),
        },
    }
    return Record.model_validate(fields | provenance)
