"""What every built-in method must do."""

from dataclasses import replace

import pytest
import torch

from support import ADAPTERS, METHODS, PROTOCOLS, Given, make_data, run, two_tasks

ON_ATTRIBUTES = [method for method in METHODS if method not in ADAPTERS]
FLOORS = {"zsl": ("top1", 55), "retrieval": ("map", 55)}  # chance is 20 and 24; for H it is under 5
DEVICES = [
    "cpu",
    pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no card")),
]


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("method", ON_ATTRIBUTES)
def test_learns_well_above_chance_under_every_protocol(method, device):
    records = run(method, PROTOCOLS, two_tasks(seen=30, rows=30, width=256), preset="small", device=device)
    assert len(records) == 8
    for record in records:
        metric, floor = FLOORS.get(record["protocol"], ("H", 15))
        if "B" in record["scores"]:
            assert record["scores"]["B"][metric] > floor, record["protocol"]


@pytest.mark.filterwarnings("ignore:.*chance")
@pytest.mark.parametrize("method", ON_ATTRIBUTES)
def test_awkward_data_gives_repeatable_scores(method):
    data = make_data(seen=3, unseen=1, rows=2)  # one training row a class, and far fewer than a batch
    data.features[:, 0], data.semantics[:, 0], data.semantics[data.labels[0]] = 5, 0, 0
    tasks = [Given("A", data), Given("B", replace(data, features=-data.features))]
    first, again = (run(method, dataset=tasks, preset="small", results=folder)[0] for folder in "xy")
    assert first["stages"] == again["stages"]
