"""One training step of each generative method's `paper` preset at CUB's size, beside the floor.

Run it with `python -m benchmarks.generative [METHOD]... [--batch-size N]`.
"""

from collections.abc import Callable
from time import process_time
from unittest.mock import patch

import click
import torch

from benchmarks import machine
from benchmarks.process import heading, row
from benchmarks.sizes import ROWS, SEEN, made_up
from zslbench import Classes, Method, Train
from zslbench.support.memory import claim_process, recycled_memory
from zslbench_plugins.generative.ce_gzsl import CeGzsl
from zslbench_plugins.generative.free import Free
from zslbench_plugins.generative.tf_vaegan import TfVaegan
from zslbench_plugins.generative.zla import Zla

_METHODS: dict[str, type[Method]] = {"tf-vaegan": TfVaegan, "free": Free, "ce-gzsl": CeGzsl, "zla": Zla}
_CPU = torch.device("cpu")


def _steps(method: type[Method], train: Train, batch_size: int | None) -> tuple[Callable[[], None], int]:
    """Return a function that takes steps of the method's main loop, and how many it takes."""
    settings = method.settings.model_copy(update={"batch_size": batch_size} if batch_size else {})
    with patch("zslbench_plugins.generative.base.run_epochs") as loop:
        method.create(settings, _CPU).fit(train)
    step, size = loop.call_args.args[0], loop.call_args.kwargs["batch_size"]
    epochs = (0, 1) if method is TfVaegan else (0,)  # its epochs are without and with feedback in turn

    def steps() -> None:
        for epoch in epochs:
            step(torch.randperm(len(train.labels))[:size], epoch)

    return steps, len(epochs)


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(_METHODS)))
@click.option("--batch-size", type=int, help="In place of the preset's.")
@click.option("--rounds", default=3, help="The best of them counts. [3]")
def main(names: tuple[str, ...], batch_size: int | None, rounds: int) -> None:
    """Time the steps on one thread, in processor time, so that other work on the machine matters less."""
    torch.set_num_threads(1)
    claim_process()
    with patch.object(machine, "perf_counter", process_time):
        limits = machine.Machine.measured(_CPU)
    print(limits)
    data = made_up(ROWS)
    features, labels = (torch.tensor(array[data.trainval]) for array in (data.features, data.labels))
    train = Train(features, labels, Classes(torch.tensor(data.semantics[:SEEN]), torch.ones(SEEN).bool(), 0))
    heading("Step", "zslbench (ms)", "Floor (ms)")
    for name in names or _METHODS:
        with recycled_memory():
            steps, count = _steps(_METHODS[name], train, batch_size)
            with machine.Work() as work:
                steps()
            times = []
            for _ in range(rounds):
                began = process_time()
                steps()
                times.append(process_time() - began)
        row(name, 1000 * min(times) / count, 1000 * limits.floor(work) / count)


if __name__ == "__main__":
    main()
