"""The training loop."""

from zslbench.training.graphs import Replay, Step
from collections.abc import Callable

import torch

from zslbench import progress
from zslbench.training.memory import recycled_memory


@recycled_memory()
def run_epochs(
    step: Step,
    rows: int,
    *,
    epochs: int,
    batch_size: int,
    device: torch.device,
    after_epoch: Callable[[], None] | None = None,
    static: bool = False,
) -> None:
    """Call `step(row numbers, epoch)` for shuffled batches that cover every row once an epoch.

    The row numbers are on the device, to index data that stays there, and the loop reads nothing
    back. All batches have one size: the last is filled up from the start of the shuffle.

    `static` promises that within an epoch the step always runs the same tensor operations, reads no
    value back and changes no Python state. On CUDA it is then replayed as a graph.
    """
    size, replay = min(batch_size, rows), Replay(step)
    for epoch in range(epochs):
        order = torch.randperm(rows, device=device)
        batches = torch.cat([order, order[: -rows % size]]).view(-1, size)
        if static and batches.is_cuda:
            replay.epoch(batches, epoch)
        else:
            for batch in batches:
                step(batch, epoch)
        if after_epoch:
            after_epoch()
        progress.report((epoch + 1) / epochs)


def ramp(position: float, start: float, stop: float) -> float:
    """0 until `start`, 1 from `stop`, and linear between."""
    return min(max((position - start) / (stop - start), 0.0), 1.0)
