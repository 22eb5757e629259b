"""`analytic` as a whole. test_analytic_parts.py checks its pieces against outside oracles."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from support import Given, fitted, make_data, run, training_set, two_tasks
from zslbench import Classes, Train
from zslbench.training import unit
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
    [
        {"power": 1},
        {"shrinkages": [1]},
        {"kernels": ["linear"]},
        {"damping": 0},
        {"convex": False},
        {"hubness": False},
        {"head": False},
    ],
)
def test_each_part_can_be_left_out(setting):
    data = make_data()
    rows, labels = torch.tensor(data.features[data.test_unseen]), torch.tensor(data.labels[data.test_unseen])
    unseen = Classes(torch.tensor(data.semantics)[labels.unique()], torch.zeros(5, dtype=bool), 0)
    whole, without = (fitted(Analytic, training_set(data), **s).scorer(unseen)(rows) for s in ({}, setting))
    assert (labels.unique()[without.argmax(1)] == labels).float().mean() > 0.85
    assert not torch.allclose(whole, without, atol=1e-3)


@pytest.mark.parametrize("seen", [1, 2, 3])
def test_sound_from_one_seen_class_upward(seen):
    (record,) = run("analytic", "gzsl", Given("A", make_data(seen=seen, unseen=1, width=64, noise=0.2)))
    assert min(record["u"], record["s"]) >= 90


def test_classes_that_differ_only_in_spread_are_told_apart_in_mixed_units():
    """Each attribute makes one sensor noisy."""
    data, random = make_data(rows=90), np.random.default_rng(0)
    noisy = np.array([np.isin(range(7), (first, second)) for first in range(7) for second in range(first)])
    readings = random.normal(size=(len(data.labels), 7)) * np.where(noisy, 30, 1)[data.labels]
    features = ((readings + 500) * np.logspace(-3, 3, 7)).astype("float32")
    (record,) = run(
        "analytic", "zsl", Given("A", replace(data, features=features, semantics=noisy.astype("f")))
    )
    assert record["top1"] > 85


def test_a_stream_ends_where_one_fit_does():
    data = Given("A", make_data(seen=40, unseen=10, noise=1))
    at_once, in_turn = run("analytic", "gzsl,continual-dynamic:tasks=5", data)
    assert in_turn["stages"][-1]["scores"]["A"]["H"] == pytest.approx(at_once["H"], abs=4)


def test_unlabelled_rows_correct_what_the_vectors_miss():
    data = make_data(seen=30, unseen=6, rows=45, width=48, attributes=16, noise=1.5)
    blurred = data.semantics + np.random.default_rng(9).normal(0, 0.15, data.semantics.shape).astype("f")
    protocols = "zsl,transductive-zsl,gzsl,transductive-gzsl"
    records = run("analytic", protocols, Given("A", replace(data, semantics=blurred)))
    found = {record["protocol"]: record for record in records}
    assert found["transductive-zsl"]["top1"] > found["zsl"]["top1"] + 3
    assert found["transductive-gzsl"]["H"] > found["gzsl"]["H"] + 3


class Named:
    """Classes in a shared space whose names tell only part of where their rows lie."""

    def __init__(self, classes=30, width=48):
        torch.manual_seed(0)
        self.names = unit(torch.randn(classes, width))
        self.means = self.names + 1.5 * unit(torch.randn(classes, width))
        self.method = Analytic.create(Analytic.settings, torch.device("cpu"))
        self.taught = 0
        self.rows, self.labels = self.draw(torch.arange(classes), 40)

    def draw(self, ids, shots):
        labels = torch.arange(len(ids)).repeat(shots)
        return self.means[ids][labels] + 0.5 * torch.randn(len(labels), self.means.shape[1]), labels

    def classes(self, ids):
        return Classes(self.names[ids], ids < self.taught, 0, ids, 0, same_space=True, logit_scale=20)

    def teach(self, ids, rows, labels):
        self.taught = max(self.taught, int(ids.max()) + 1)
        self.method.fit(Train(rows, labels, self.classes(ids)))

    def scores(self):
        return self.method.scorer(self.classes(torch.arange(len(self.names))))(self.rows)

    def accuracy(self):
        return float((self.scores().argmax(1) == self.labels).float().mean())


def test_names_alone_give_the_encoders_own_probabilities():
    named = Named()
    assert_close(named.scores().exp().float(), (20 * unit(named.rows) @ named.names.T).softmax(1))


@pytest.mark.parametrize(("classes", "shots"), [(1, 1), (1, 12), (3, 2), (15, 1), (15, 12), (30, 1)])
def test_examples_of_some_classes_do_no_harm(classes, shots):
    named, ids = Named(), torch.arange(classes)
    names_alone = named.accuracy()
    named.teach(ids, *named.draw(ids, shots))
    assert named.accuracy() > names_alone - 0.015  # the standard error


@pytest.mark.parametrize("cut", ["classes", "rows"])
def test_two_sittings_teach_what_one_does_and_the_probabilities_are_calibrated(cut):
    once, twice, ids = Named(), Named(), torch.arange(30)
    rows, labels = once.draw(ids, 16)
    once.teach(ids, rows, labels)
    first = labels < 15 if cut == "classes" else torch.arange(len(labels)) < 5 * 30
    for part in (first, ~first):
        present, places = labels[part].unique(return_inverse=True)
        twice.teach(present, rows[part], places)
    assert twice.accuracy() == pytest.approx(once.accuracy(), abs=0.01)
    for named in (once, twice):
        assert float(named.scores().amax(1).exp().mean()) == pytest.approx(named.accuracy(), abs=0.05)


def test_a_namesake_in_another_space_lends_no_rows():
    trains = [training_set(make_data(seed), seed) for seed in (0, 1)]
    asked = Classes(torch.randn(4, 6), torch.zeros(4, dtype=bool), 1)
    scores = []
    for first_ids in (torch.arange(16), 100 + torch.arange(16)):
        method = fitted(Analytic, replace(trains[0], classes=replace(trains[0].classes, ids=first_ids)))
        method.fit(replace(trains[1], classes=replace(trains[1].classes, ids=50 + torch.arange(16))))
        scores.append(method.scorer(asked)(trains[0].features))
    assert_close(*scores)


@pytest.mark.parametrize("width", [1, 3, 40])
@pytest.mark.parametrize("vectors", [torch.eye(3), torch.zeros(3, 2)], ids=["one-hot", "zeros"])
def test_one_row_at_a_time_with_vectors_that_say_nothing(width, vectors):
    torch.manual_seed(0)
    labels = torch.arange(24) % 3
    rows = (10 * torch.randn(3, width))[labels] + 0.1 * torch.randn(24, width)
    rows[:, 1:2] = 7
    classes = Classes(vectors, torch.ones(3, dtype=bool), 0)
    method = Analytic.create(Analytic.settings, torch.device("cpu"))
    for row, label in zip(rows[:12], labels[:12], strict=True):
        method.fit(Train(row[None], torch.zeros(1, dtype=int), classes.only(label[None])))
    assert method.scorer(classes)(rows[12:]).argmax(1).tolist() == labels[12:].tolist()
