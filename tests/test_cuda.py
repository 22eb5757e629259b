"""What only a card can show."""

import pytest
import torch

from support import METHODS, run, two_tasks
from zslbench.training import uncaptured

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no card")


@pytest.mark.parametrize("method", METHODS)
def test_a_graph_gives_what_the_steps_give_one_by_one(method, monkeypatch):
    monkeypatch.setenv("ZSLBENCH_CUDA_GRAPHS", "1")
    options = {
        "dataset": two_tasks(seen=30, rows=40, width=256, noise=4),
        "preset": "small",
        "device": "cuda",
    }
    (replayed,) = run(method, results="replayed", **options)
    with uncaptured():
        (called,) = run(method, results="called", **options)
    assert replayed["mean"] == called["mean"]
