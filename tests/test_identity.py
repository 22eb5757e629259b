"""One name is one class, whichever task brings it."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import zslbench
from support import Given, Prototypes, make_data, run, shared_space
from zslbench import Data, Method
from zslbench.data.splits import resplit
from zslbench.learning import guard
from zslbench.learning.labels import LabelSpace

WORLD = ["ant", "bee", "crab", "doe", "eel", "fox", "gnu"]


def of_the_world(classes, names=None):
    """The last class is unseen. Features and class vectors both spell out the class."""
    labels = np.arange(len(classes)).repeat(4)
    vectors, row = np.eye(len(WORLD), dtype="float32")[classes], np.arange(len(labels))
    seen, held = labels < len(classes) - 1, row % 4 == 0
    noise = np.random.default_rng(classes).uniform(0, 0.1, (len(labels), len(WORLD)))
    splits = row[seen & ~held], row[seen & held], row[~seen]
    return Data(vectors[labels] + noise, labels, vectors, *splits, names or [WORLD[c] for c in classes])


class Perfect(Method):
    def fit(self, train):
        pass

    def scorer(self, classes):
        return lambda features: features @ classes.semantics.T


@pytest.mark.parametrize("second", [[2, 4, 5, 6], [4, 5, 6, 2], [3, 4, 5, 0]])
@pytest.mark.parametrize("lifelong", [False, True])
def test_the_perfect_method_scores_100_with_a_class_in_two_tasks(second, lifelong):
    method = type("Perfect", (Perfect,), {"lifelong": lifelong})
    tasks = [Given("A", of_the_world([0, 1, 2, 3])), Given("B", of_the_world(second))]
    (record,) = run(method, "lifelong-gzsl-agnostic", tasks)
    assert record["mean"] == {
        "u": 100,
        "s": 100,
        "H": 100,
        "ausuc": 100,
        "forgetting": 0,
        "backward_transfer": 0,
    }
    assert record["protocol_definition"]["version"] == 2


def test_names_join_in_any_spelling_and_numbers_never_do():
    def balance(first, second):
        tasks = [Given("A", of_the_world([0, 1, 2], first)), Given("B", of_the_world([0, 1, 2], second))]
        return run(Perfect, "lifelong-gzsl-agnostic", tasks)[0]["H"]

    assert balance(["Red_ant", "bee", "crab"], ["red ant", "BEE", "crab"]) == 100
    for numbered in (["1", "2", "3"], ["class 0", "class 1", "class 2"]):
        assert balance(numbered, numbered) == 50


@given(st.lists(st.lists(st.sampled_from(["a", "A", "b", "b+", "c c", "c_c"]), min_size=1), min_size=1))
def test_a_data_sets_own_classes_never_merge(datasets):
    labels = LabelSpace()
    for names in datasets:
        assert len(set(labels.identify(names).tolist())) == len(names)


def test_a_method_is_told_the_same_id_in_both_tasks():
    handed = []

    class Spy(Perfect):
        def fit(self, train):
            handed.append(train.classes.ids.tolist())

    run(Spy, dataset=[Given("A", of_the_world([0, 1, 2, 3])), Given("B", of_the_world([2, 3, 5, 6]))])
    assert handed == [[0, 1, 2], [2, 3, 4]]


def test_the_board_says_what_another_task_has_trained_on():
    data = make_data()
    run(Prototypes, dataset=[Given("A", data), Given("B", resplit(data, seed=1))])
    notes = "\n".join(zslbench.leaderboard().attrs["notes"])
    assert "A: counted as unseen here, but trained on in another task" in notes
    assert "test images are training images of another task" in notes


def test_a_namesake_in_one_space_is_described_by_both_vectors():
    first, second, asked = shared_space(0, prefix="a"), shared_space(1, prefix="b"), []
    second = replace(second, class_names=["a3", *second.class_names[1:]])

    class Spy(Perfect):
        lifelong = incremental = True

        def scorer(self, classes):
            asked.append(classes)
            return super().scorer(classes)

    run(Spy, "cross-domain:shots=2", [Given("A", first), Given("B", second)])
    both = torch.nn.functional.normalize(torch.tensor(first.semantics[3] + second.semantics[0]), dim=0)
    assert [len(classes.ids) for classes in asked] == [15, 15]
    assert torch.allclose(asked[-1].semantics[3], both)


def many_tasks(count):
    return [Given(f"T{n}", make_data(n, seen=4, unseen=2, rows=6, prefix=f"t{n}-")) for n in range(count)]


@pytest.mark.filterwarnings("ignore:.*chance")
def test_a_stage_copies_the_method_a_few_times_however_many_tasks_there_are(monkeypatch):
    copies, snapshot = [], guard.snapshot
    monkeypatch.setattr(guard, "snapshot", lambda method: copies.append(1) or snapshot(method))
    run(Prototypes, dataset=many_tasks(12))
    assert len(copies) <= 3 * 12


@pytest.mark.filterwarnings("ignore:.*chance")
def test_a_stage_calls_each_tasks_scorer_a_few_times_however_many_tasks_compete():
    calls = []

    class Counted(Prototypes):
        def scorer(self, classes):
            score = super().scorer(classes)
            return lambda features: calls.append(1) or score(features)

    run(Counted, "lifelong-gzsl-agnostic", many_tasks(12))
    assert len(calls) <= 3 * sum(range(13))


class Rebinds(Prototypes):
    def scorer(self, classes):
        self.prototypes = classes.semantics @ self.maps[classes.task]
        return lambda features: -(features[:, None] - self.prototypes).square().sum(2)


class Overwrites(Prototypes):
    def __init__(self):
        super().__init__()
        self.prototypes = torch.zeros(6, 24)

    def scorer(self, classes):
        self.prototypes.data += classes.semantics @ self.maps[classes.task]
        return lambda features: -(features[:, None] - self.prototypes).square().sum(2)


@pytest.mark.filterwarnings("ignore:.*chance")
def test_scorers_that_write_on_the_method_never_reach_each_other():
    plain, *others = run([Prototypes, Rebinds, Overwrites], "lifelong-gzsl-agnostic", many_tasks(6))
    assert [record["stages"] for record in others] == [plain["stages"]] * 2
