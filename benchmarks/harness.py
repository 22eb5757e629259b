"""What the harness itself costs, beside a method that does next to nothing."""

import shutil
import warnings
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import ClassVar

import numpy as np
from torch import Tensor

import zslbench
from benchmarks.process import command, heading, python, row
from benchmarks.sizes import ROWS, made_up
from zslbench import Classes, Data, Method, Scorer, Train
from zslbench.data.splits import resplit
from zslbench.data.storage import write_store
from zslbench.training import closeness

_WIDTH, _ROWS_A_CLASS = 768, 32
_PROTOCOLS = (
    *("few-shot", "generalised-few-shot", "base-to-new", "transductive-zsl", "transductive-gzsl"),
    *("continual-static", "continual-dynamic", "cross-domain"),
)


class Timed(Method):
    """Scores by the distance to a fixed map of the class vectors, and adds up the time that it takes."""

    lifelong = incremental = True
    spent: ClassVar[list[float]] = []

    def fit(self, train: Train) -> None:
        """Fit the map to the first task."""
        began = perf_counter()
        if not train.classes.task:
            self.map = train.classes.semantics[train.labels].T @ train.features / len(train.labels)
        self.spent.append(perf_counter() - began)

    def scorer(self, classes: Classes) -> Scorer:
        """One product for the prototypes, and one for each batch."""
        began = perf_counter()
        prototypes = classes.semantics @ self.map
        self.spent.append(perf_counter() - began)

        def score(features: Tensor) -> Tensor:
            began = perf_counter()
            scores = closeness(features, prototypes)
            self.spent.append(perf_counter() - began)
            return scores

        return score


def report(scratch: Path) -> None:
    """Print `zero-shot`'s time under each protocol, and the harness's part of streams of three lengths."""
    paths = [scratch / f"shared-{number}.h5" for number in range(4)]
    for number, (path, classes) in enumerate(zip(paths, (200, 100, 100, 10), strict=True)):
        write_store(path, _vision_language(classes, number))
    torch_alone = sorted(python(["-c", "import torch"], scratch).seconds for _ in range(3))[1]
    heading("`zero-shot` under", "Command (s)", "Beyond importing torch (s)")
    for protocol in _PROTOCOLS:
        datasets, times = paths if protocol == "cross-domain" else paths[:1], []
        for _ in range(3):
            shutil.rmtree(scratch / "results", ignore_errors=True)
            line = f"run --method zero-shot --protocol {protocol} --dataset {','.join(map(str, datasets))}"
            times.append(command(line, scratch).seconds)
        row(f"`{protocol}`", sorted(times)[1], sorted(times)[1] - torch_alone)

    write_store(stream := scratch / "stream.h5", made_up(ROWS))
    heading("Tasks of a static stream", "Run (s)", "In the method (s)", "Harness, for each task (ms)")
    for tasks in (20, 50, 100):
        Timed.spent.clear()
        shutil.rmtree(scratch / "results", ignore_errors=True)
        began = perf_counter()
        with warnings.catch_warnings(action="ignore"):
            protocol = f"continual-static:tasks={tasks}"
            zslbench.run(Timed, protocol, stream, results=scratch / "results", progress=False)
        whole, inside = perf_counter() - began, sum(Timed.spent)
        row(str(tasks), whole, inside, 1000 * (whole - inside) / tasks)


def _vision_language(classes: int, seed: int) -> Data:
    random = np.random.default_rng(seed)
    semantics = random.standard_normal((classes, _WIDTH), np.float32)
    labels = np.arange(classes).repeat(_ROWS_A_CLASS)
    features = semantics[labels] + 5 * random.standard_normal((len(labels), _WIDTH), np.float32)
    data = Data(features, labels, semantics, np.arange(len(labels)), labels[:0], labels[:0])
    return replace(resplit(data, seed), same_space=True)
