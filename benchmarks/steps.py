"""One training step of each paper's recipe at CUB's size, beside a plain loop and the floor."""

from collections.abc import Callable
from functools import partial
from typing import Any
from unittest.mock import patch

import torch

from benchmarks import plain
from benchmarks.machine import Machine, Work, seconds
from benchmarks.process import heading, row
from benchmarks.sizes import ROWS, SEEN, made_up
from zslbench import Classes, Method, Train
from zslbench.training import MinMax, run_epochs
from zslbench_plugins.baselines.f_clswgan import FClsWgan
from zslbench_plugins.cada.model import CadaVae
from zslbench_plugins.ganzrl.method import Ganzrl

_EPOCH = 110  # steps, about as on CUB
# The method, the module that calls its loop, its plain step, and the steps of a round on the CPU.
_RECIPES: dict[str, tuple[type[Method], str, Callable[[Train], plain.Step], int]] = {
    "cada-vae": (CadaVae, "cada.alignment", plain.cada_vae, 30),
    "ganzrl": (Ganzrl, "ganzrl.method", plain.ganzrl, 8),
    "f-clswgan": (FClsWgan, "baselines.f_clswgan", plain.f_clswgan, 3),
}


def _own_steps(method: type[Method], module: str, train: Train) -> Callable[[int], None]:
    """So many steps of the method's main loop, from its last epoch, in which every term is on."""
    with patch(f"zslbench_plugins.{module}.run_epochs") as loop:
        method.create(method.settings, train.labels.device).fit(train)
    step, options = loop.call_args.args[0], dict[str, Any](loop.call_args.kwargs)
    last = options["epochs"] - 1

    def steps(count: int) -> None:
        options.update(rows=min(count, _EPOCH) * options["batch_size"], epochs=-(-count // _EPOCH))
        run_epochs(lambda batch, _: step(batch, last), **options)

    return steps


def _repeat(step: plain.Step, count: int) -> None:
    for _ in range(count):
        step()


def report(machine: Machine) -> None:
    data, device = made_up(ROWS), machine.device
    features, labels = (
        torch.tensor(array[data.trainval], device=device) for array in (data.features, data.labels)
    )
    semantics = torch.nn.functional.normalize(torch.tensor(data.semantics[:SEEN], device=device))
    train = Train(MinMax(features)(features), labels, Classes(semantics, semantics.new_ones(SEEN).bool(), 0))
    counts = {name: recipe[3] if device.type == "cpu" else 20 for name, recipe in _RECIPES.items()}
    # All plain loops come first, since our loop's allocator settings outlast it.
    slow = {
        name: seconds(partial(_repeat, recipe[2](train), counts[name]), device)
        for name, recipe in _RECIPES.items()
    }
    heading("Step", "Plain loop (ms)", "zslbench (ms)", "Times as fast", "Floor (ms)")
    for name, (method, module, _, _) in _RECIPES.items():
        steps, count = _own_steps(method, module, train), counts[name] if device.type == "cpu" else 4 * _EPOCH
        with patch("zslbench.support.memory._claimed", True):  # as in a command
            ours, other = seconds(partial(steps, count), device) / count, slow[name] / counts[name]
        with Work() as work:
            steps(1)
        row(name, 1000 * other, 1000 * ours, other / ours, 1000 * machine.floor(work))
