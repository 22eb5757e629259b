"""Rules 1 to 5 of docs/protocols.md, against methods that spy or misbehave."""

import random
import threading
from dataclasses import replace

import numpy as np
import pytest
import torch

import zslbench
from support import PROTOCOLS, Given, Prototypes, make_data, run, two_tasks
from zslbench import Method, ZslbenchError
from zslbench.data.splits import Validation, holdout
from zslbench.data.task import Task


def row_set(array):
    return {row.tobytes() for row in np.asarray(array)}


def test_rule_1_fit_gets_the_current_training_rows_and_seen_classes_and_nothing_else():
    handed = []

    class Spy(Prototypes):
        def fit(self, train):
            handed.append(train)
            super().fit(train)

    tasks = two_tasks()
    run(Spy, dataset=tasks)
    assert [train.classes.task for train in handed] == [0, 1]
    for train, task in zip(handed, tasks, strict=True):
        data = task.data
        assert vars(train).keys() == {"features", "labels", "classes", "unlabelled"}
        assert train.unlabelled is None
        assert vars(train.classes).keys() == {
            *("semantics", "seen", "task", "ids"),
            *("space", "same_space", "logit_scale"),
        }
        assert np.array_equal(train.features, data.features[data.trainval])
        assert np.array_equal(
            train.classes.semantics[train.labels], data.semantics[data.labels[data.trainval]]
        )
        assert len(train.classes.semantics) == 16
        for tensor in (train.features, train.labels, train.classes.semantics):
            assert tensor.untyped_storage().nbytes() == tensor.nbytes  # not a window on something larger


def test_rule_1_test_rows_come_mixed_and_seen_classes_first():
    batches, asked = [], []

    class Spy(Prototypes):
        def fit(self, train):
            asked.append(train.classes)
            super().fit(train)

        def scorer(self, classes):
            asked.append(classes)
            score = super().scorer(classes)
            return lambda features: batches.append(features.numpy()) or score(features)

    data = make_data()
    run(Spy, "gzsl", Given("A", data))
    fitted, candidates = asked
    assert candidates.seen.tolist() == [True] * 16 + [False] * 5
    assert torch.equal(candidates.semantics[:16], fitted.semantics)
    assert row_set(batches[-1]) == row_set(data.features[np.r_[data.test_seen, data.test_unseen]])
    unseen = row_set(data.features[data.test_unseen])
    for batch in batches:
        assert np.count_nonzero(np.diff([row.tobytes() in unseen for row in batch])) > len(batch) / 4


def test_rule_1_a_method_that_overwrites_its_inputs_spoils_nothing():
    class Vandal(Prototypes):
        def fit(self, train):
            super().fit(train)
            for tensor in (train.features, train.labels, train.classes.semantics):
                tensor.zero_()

        def scorer(self, classes):
            score = super().scorer(classes)
            classes.semantics.zero_()
            classes.seen.zero_()
            return lambda features: (score(features), features.zero_())[0]

    spoiled, clean = (run(method, PROTOCOLS, seeds="0-1") for method in (Vandal, Prototypes))
    assert [record["scores"] for record in spoiled] == [record["scores"] for record in clean]


def test_rule_2_evaluation_reaches_neither_weights_nor_random_streams():
    def trace(meddle):
        log = []

        class Meddler(Prototypes):
            def __init__(self):
                super().__init__()
                self.network, self.own = torch.nn.Linear(2, 2), np.random.default_rng(0)
                self.lock, self.not_a_leaf = threading.Lock(), self.network.weight * 2

            def draws(self):
                return random.random(), np.random.rand(), torch.rand(1).item(), self.own.random()

            def fit(self, train):
                super().fit(train)
                network = self.network
                log.append((self.draws(), network.weight.tolist(), network.training, torch.is_grad_enabled()))

            def scorer(self, classes):
                if meddle:
                    self.draws()
                    self.network.eval().weight.data.zero_()
                    torch.set_grad_enabled(False)
                return super().scorer(classes)

        run(Meddler)
        return log

    quiet = trace(meddle=False)
    assert trace(meddle=True) == quiet
    assert quiet[0][0] != quiet[1][0]


def test_a_run_leaves_the_callers_random_streams_alone():
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    run(Prototypes)
    assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rule_3_scaling_by_the_test_batch_fails_the_run(protocol):
    class Transductive(Prototypes):
        def scorer(self, classes):
            score = super().scorer(classes)
            return lambda features: score(features - features.mean(0))

    with pytest.raises(ZslbenchError, match=r"'Transductive'.*rest of its batch"):
        run(Transductive, protocol)


@pytest.mark.parametrize("generator", [None, torch.Generator()])
def test_rule_3_allows_a_noisy_scorer(generator):
    class Noisy(Prototypes):
        def scorer(self, classes):
            score = super().scorer(classes)
            return lambda x: score(x) + torch.rand(len(x), len(classes.seen), generator=generator)

    assert run(Noisy)[0]["H"] > 80


def test_rule_4_validation_is_made_of_training_rows_alone():
    data = make_data()
    features, semantics = data.features.copy(), data.semantics.copy()
    features[np.r_[data.test_seen, data.test_unseen]] = 7
    semantics[data.labels[data.test_unseen]] = 7
    other = replace(data, features=features, semantics=semantics)
    assert len({Task.load(Validation(Given("A", d))).digest for d in (data, other)}) == 1
    labels = data.labels[data.trainval]
    folds = [holdout(labels, fold) for fold in range(5)]
    assert sorted(np.concatenate([unseen for _, _, unseen in folds])) == list(range(len(labels)))
    for train, seen, unseen in folds:
        assert sorted(np.r_[train, seen, unseen]) == list(range(len(labels)))
        assert set(labels[train]) == set(labels[seen]) == set(labels) - set(labels[unseen])


def test_rule_4_what_was_chosen_on_test_data_is_ranked_apart(cli):
    class Oracle(Prototypes):
        selection = "test"

    run([Oracle, Prototypes])
    board = zslbench.leaderboard()
    assert board[["method", "selection", "rank"]].to_numpy().tolist() == [
        ["Prototypes", "validation", 1],
        ["Oracle", "test", 1],
    ]
    assert "oracle: settings chosen on test data" in cli("leaderboard").stdout


class Constant(Method):
    def fit(self, train):
        pass

    def scorer(self, classes):
        return lambda features: torch.zeros(len(features), len(classes.seen), dtype=torch.bfloat16)


def test_rule_5_a_constant_scorer_earns_chance_in_every_metric():
    with pytest.warns(UserWarning, match="Constant ended no better than chance"):
        found = {r["protocol"]: r["scores"]["A"] for r in run(Constant, PROTOCOLS) if "A" in r["scores"]}
    rank = np.arange(1, 76)
    gain = 100 * 0.2 * (1 + (rank - 1) * 14 / 74) / rank  # 15 of 75 rows are relevant, in a random order
    assert found["zsl"] == pytest.approx({"top1": 20, "hit@1": 20, "hit@5": 100})
    assert found["retrieval"] == pytest.approx(
        {"map": gain.sum() / 15, "map@5": gain[:5].mean(), "precision@5": 20}
    )
    for protocol, tasks in (("gzsl", 1), ("lifelong-gzsl", 1), ("lifelong-gzsl-agnostic", 2)):
        chance = dict.fromkeys(("u", "s", "H"), 100 / (21 * tasks))
        assert found[protocol] == pytest.approx(chance | {"ausuc": 50 / (16 * 5 * tasks**2)})


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda scores: scores * torch.nan, "not all finite"),
        (lambda scores: scores.index_fill(1, torch.tensor([0]), -torch.inf), "not all finite"),
        (lambda scores: scores[:, 1:], "shape"),
        (lambda scores: scores.argmax(1), "shape"),
        (lambda scores: None, "must return a tensor"),
        (lambda scores: 1 / 0, r"ZeroDivisionError.*test_guard.py, line \d+"),
    ],
)
def test_rule_5_bad_scores_fail_the_run_by_name(spoil, message, workspace):
    class Faulty(Prototypes):
        def scorer(self, classes):
            score = super().scorer(classes)
            return lambda features: spoil(score(features))

    with pytest.raises(ZslbenchError, match=f"'Faulty'.*{message}"):
        run(Faulty)
    assert not list(workspace.glob("results/*.json"))
