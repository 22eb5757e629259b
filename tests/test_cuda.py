"""What only a card can show."""

import pytest
import torch

from support import METHODS, run, two_tasks
from zslbench.training import Adam, run_epochs, together, uncaptured

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="no card")


@pytest.mark.parametrize("method", METHODS)
def test_a_graph_gives_what_the_steps_give_one_by_one(method):
    options = {
        "dataset": two_tasks(seen=30, rows=40, width=256, noise=4),
        "preset": "small",
        "device": "cuda",
    }
    (replayed,) = run(method, results="replayed", **options)
    with uncaptured():
        (called,) = run(method, results="called", **options)
    assert replayed["mean"] == called["mean"]


@pytest.mark.parametrize("method", ["eszsl", "sae", "rrzsl", "analytic"])
def test_a_method_without_chance_in_it_agrees_with_the_cpu(method):
    tasks, settings = two_tasks(seen=30, rows=40, width=256, noise=4), {"folds": 2}
    cpu, cuda = (
        run(method, dataset=tasks, settings=settings, device=name, results=name)[0]
        for name in ("cpu", "cuda")
    )
    assert cuda["mean"] == pytest.approx(cpu["mean"], abs=1)


def test_every_batch_of_a_long_epoch_is_replayed_once():
    counts = torch.zeros(3, 2002, device="cuda")

    def step(batch, epoch):
        counts[epoch].index_add_(0, batch, counts.new_ones(2))

    run_epochs(step, 2002, epochs=3, batch_size=2, device=counts.device, static=True)
    assert counts.eq(1).all()


@pytest.mark.parametrize("graphs", ["0", "1"])
def test_whole_batch_training_agrees_with_the_cpu_while_the_rate_changes(graphs, monkeypatch):
    monkeypatch.setenv("ZSLBENCH_CUDA_GRAPHS", graphs)
    rows, start = torch.randn(2, 40, 40, generator=torch.Generator().manual_seed(0))

    def trained(device):
        weight, own = start.to(device, copy=True).requires_grad_(), rows.to(device)
        optimiser = Adam([weight], 0)

        def step(batch, epoch):
            optimiser.learning_rate = 0.01 / (1 + epoch)
            optimiser.minimise(
                torch.add(*together(lambda: (own @ weight).square().sum(), lambda: weight.sin().sum()))
            )

        run_epochs(step, 10, epochs=3, batch_size=1, device=torch.device(device), static=True)
        return weight.detach().cpu()

    torch.testing.assert_close(trained("cuda"), trained("cpu"), atol=1e-3, rtol=0)
