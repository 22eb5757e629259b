"""A head start for a GAN's generator. A critic teaches the spread within classes early, and their means last."""

import torch

from zslbench.training import Adam
from zslbench_plugins.generative.networks import Generator
from zslbench_plugins.generative.steps import Rows

_LEARNING_RATE = 1e-3
_CHUNK_ROWS = 8192


def fit_class_means(generator: Generator, rows: Rows, steps: int) -> None:
    """Train a generator, by squared error and with no noise, to give each seen class's mean row.

    Args:
        generator: Changed in place.
        rows: The task.
        steps: Of Adam, each on all the classes.
    """
    if not steps:
        return
    sums = rows.semantics.new_zeros(len(rows.semantics), rows.features.shape[1])
    for numbers in torch.arange(len(rows.labels), device=sums.device).split(_CHUNK_ROWS):
        sums.index_add_(0, rows.labels[numbers], rows.features[numbers])
    means = sums / rows.labels.bincount(minlength=len(sums))[:, None]
    generator.centre_on(means.mean(0))
    optimiser, silence = Adam(generator.parameters(), _LEARNING_RATE), torch.zeros_like(rows.semantics)
    for _ in range(steps):
        optimiser.minimise((generator(rows.semantics, silence) - means).square().sum(1).mean())
