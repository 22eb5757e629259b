"""`analytic` as a whole. test_analytic_parts.py checks its pieces against outside oracles."""

from dataclasses import replace

import pytest
import torch
from torch.testing import assert_close

from support import Given, fitted, make_data, run, training_set, two_tasks
from zslbench import Classes
from zslbench_plugins.analytic.method import Analytic


def test_rows_from_a_stream_give_the_same_scores():
    data = make_data(noise=1)
    train, streamed = training_set(data), Analytic.create(Analytic.settings, torch.device("cpu"))
    streamed.fit_chunks(zip(train.features.split(7), train.labels.split(7), strict=True), train.classes)
    unseen = Classes(torch.tensor(data.semantics), torch.zeros(21, dtype=bool), 0)
    scores = [method.scorer(unseen)(train.features) for method in (streamed, fitted(Analytic, train))]
    assert_close(*scores, atol=0.02, rtol=0)


def test_nothing_is_forgotten_and_the_order_matters_only_through_the_shared_covariance():
    tasks = two_tasks(seen=30, unseen=10, noise=1.5)
    (record,) = run("analytic", dataset=tasks)
    assert record["stages"][0]["scores"]["A"] == pytest.approx(record["scores"]["A"])
    forward, backward = (
        run("analytic", dataset=order, settings={"sharing": 0})[0] for order in (tasks, tasks[::-1])
    )
    assert forward["H"] == pytest.approx(backward["H"])
    assert forward["scores"]["B"] != record["scores"]["B"]


def test_state_grows_with_classes_and_not_with_rows_or_tasks_times_the_covariance():
    def state(tasks, rows):
        data = [Given(f"T{seed}", make_data(seed, rows=rows, width=400)) for seed in range(tasks)]
        return run("analytic", dataset=data)[0]["state_bytes"]

    one, covariance = state(1, 15), 400 * 400 * 4
    assert state(1, 60) == pytest.approx(one, rel=0.01)
    assert state(4, 15) == pytest.approx(2 * covariance + 4 * (one - covariance), rel=0.01)
    assert one < covariance + 4 * 16 * 400 * 4


def test_it_tells_tasks_apart():
    tasks = two_tasks(seen=30, width=60)
    tasks[1].data.features[:] += 2
    own, agnostic = run("analytic", "lifelong-gzsl,lifelong-gzsl-agnostic", tasks)
    assert agnostic["H"] > own["H"] - 3 > 75


@pytest.mark.parametrize("case", ["five classes", "one image in a class", "one image in each", "huge values"])
def test_sound_on_scarce_and_signed_data(case):
    data = make_data(seen=5, unseen=3, attributes=3) if case == "five classes" else make_data()
    rows = {"one image in a class": data.trainval[9:], "one image in each": data.trainval[::10]}
    data = replace(
        data, trainval=rows.get(case, data.trainval), features=data.features * (1e12 if "huge" in case else 1)
    )
    zsl, gzsl = run("analytic", "zsl,gzsl", Given("A", data))
    assert zsl["top1"] > 85
    assert gzsl["H"] > 55


@pytest.mark.parametrize(
    "setting",
    ["power=1", "shrinkages=[1]", 'kernels=["linear"]', "damping=0", "convex=false", "hubness=no", "head=0"],
)
def test_each_part_can_be_left_out(cli, setting):
    line = "run --method analytic --protocol gzsl --dataset glyphs-greek --json"
    (whole,), (without,) = cli(line).data, cli(f"{line} --set {setting}").data
    assert whole["mean"]["H"] > 75
    assert whole["mean"]["ausuc"] != without["mean"]["ausuc"] > 50
