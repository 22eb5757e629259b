"""The training loop."""

from collections.abc import Callable

import torch

from zslbench.support import progress
from zslbench.support.memory import recycled_memory
from zslbench.training import precision
from zslbench.training.graphs import Replay, Step, graphs_wanted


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
    mixed_precision: bool = False,
) -> None:
    """Call `step(row numbers, epoch)` for shuffled batches that cover every row once an epoch.

    The row numbers are on the device, to index data that stays there, and the loop reads nothing
    back. All batches have one size: the last is filled up from the start of the shuffle.

    Args:
        step: Trains on one batch.
        rows: How many training rows there are.
        epochs: Passes over them. Progress is reported after each.
        batch_size: Rows in a step, or all of them if they are fewer.
        device: Where the row numbers go.
        after_epoch: Called after each epoch, in full precision.
        static: Promises that all of an epoch's steps run the same tensor operations, with the same Python
            numbers, and read no value back. They can then be replayed as a CUDA graph.
        mixed_precision: Allows the steps' large products fewer bits.

    Example:
        >>> def step(batch, epoch):
        ...     optimiser.minimise(cross_entropy(network(train.features[batch]), train.labels[batch]))
        >>> run_epochs(step, len(train.labels), epochs=20, batch_size=64, device=self.device)
    """
    size, replay = min(batch_size, rows), Replay(step)
    for epoch in range(epochs):
        order = torch.randperm(rows, device=device)
        batches = torch.cat([order, order[: -rows % size]]).view(-1, size)
        with precision.mixed_precision(mixed_precision):
            if static and batches.is_cuda and graphs_wanted():
                replay.epoch(batches, epoch)
            else:
                for batch in batches:
                    step(batch, epoch)
        if after_epoch:
            after_epoch()
        progress.report((epoch + 1) / epochs)


def ramp(position: float, start: float, stop: float) -> float:
    """Return 0 until `start`, 1 from `stop`, and a straight line between them: the weight of a warm-up."""
    return min(max((position - start) / (stop - start), 0.0), 1.0)
