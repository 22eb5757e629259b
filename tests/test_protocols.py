from dataclasses import replace

import h5py
import numpy as np
import pytest
import torch
from sklearn.metrics import average_precision_score, recall_score

from support import PROTOCOLS, Given, Prototypes, make_data, run, two_tasks
from zslbench import Method, ZslbenchError
from zslbench.learning import scoring


def prototypes(data):
    rows = data.trainval
    return data.semantics @ np.linalg.lstsq(data.semantics[data.labels[rows]], data.features[rows])[0]


def closeness(features, points):
    return -np.square(features[:, None] - points).sum(2)


def recall(data, rows, answers):
    labels = data.labels[rows]
    return 100 * recall_score(labels, answers, labels=np.unique(labels), average="macro")


def test_every_protocol_equals_a_direct_computation(monkeypatch):
    monkeypatch.setattr(scoring, "_CHUNK_ROWS", 50)
    tasks = two_tasks(noise=2)
    found = {r["protocol"]: r["scores"]["B"] for r in run(Prototypes, PROTOCOLS, tasks) if "B" in r["scores"]}
    a, b = (task.data for task in tasks)
    unseen, labels = np.unique(b.labels[b.test_unseen]), b.labels[b.test_unseen]
    scores = closeness(b.features[b.test_unseen], prototypes(b)[unseen])
    assert found["zsl"]["top1"] == pytest.approx(recall(b, b.test_unseen, unseen[scores.argmax(1)]))
    precisions = [average_precision_score(labels == c, scores[:, i]) for i, c in enumerate(unseen)]
    assert found["retrieval"]["map"] == pytest.approx(100 * np.mean(precisions))
    own, everything = prototypes(b), np.vstack([prototypes(b), prototypes(a)])
    for protocol, points in (("gzsl", own), ("lifelong-gzsl", own), ("lifelong-gzsl-agnostic", everything)):
        for metric, rows in (("u", b.test_unseen), ("s", b.test_seen)):
            answers = closeness(b.features[rows], points).argmax(1)
            assert found[protocol][metric] == pytest.approx(recall(b, rows, answers))
    assert found["lifelong-gzsl-agnostic"]["H"] < found["lifelong-gzsl"]["H"]


def test_a_lifelong_record_has_every_stage_and_the_forgetting():
    class Forgetful(Prototypes):
        def scorer(self, classes):
            score, old = super().scorer(classes), classes.task < len(self.maps) - 1
            return (lambda features: score(features / 3)) if old else score

    (record,) = run(Forgetful)
    first, second = (stage["scores"] for stage in record["stages"])
    assert (list(first), list(second), record["scores"]) == (["A"], ["A", "B"], second)
    lost = first["A"]["H"] - second["A"]["H"]
    assert record["mean"]["forgetting"] == -record["mean"]["backward_transfer"] == lost > 0
    assert record["mean"]["H"] == pytest.approx((second["A"]["H"] + second["B"]["H"]) / 2)


class Separate(Method):
    def fit(self, train):
        assert not hasattr(self, "map")
        self.map = torch.linalg.pinv(train.classes.semantics[train.labels]) @ train.features
        self.map += 0.5 * torch.randn_like(self.map)
        self.views = [self.map.T, {"again": self.map[0]}]

    def scorer(self, classes):
        return lambda features: (features @ (classes.semantics @ self.map).T).numpy()


def test_other_methods_get_an_instance_for_each_task_and_the_board_says_so(cli):
    sequence, *alone = run(Separate, ["lifelong-gzsl", "gzsl"])
    assert sequence["scores"] == alone[0]["scores"] | alone[1]["scores"]
    assert [r["state_bytes"] for r in (sequence, *alone)] == [13 * 24 * 4, 6 * 24 * 4, 7 * 24 * 4]
    assert sequence["forgetting"] == 0
    assert cli("leaderboard").stdout.count("MB (separate models)") == 1


def test_protocols_share_one_training_and_score_as_they_would_alone():
    fits = []

    class Counted(Separate):
        def fit(self, train):
            fits.append(1)
            super().fit(train)

    task = Given("A", make_data())
    together = run(Counted, PROTOCOLS, task)
    assert len(fits) == 1
    assert [r["scores"] for r in together] == [run(Counted, p, task)[0]["scores"] for p in PROTOCOLS]


def test_retrieval_uses_a_methods_own_retrieval_score():
    class Reversed(Prototypes):
        def retrieval_scorer(self, classes):
            score = self.scorer(classes)
            return lambda features: -score(features)

    with pytest.warns(UserWarning, match="chance"):
        zsl, retrieval = run(Reversed, "zsl,retrieval", Given("A", make_data()))
    assert zsl["top1"] > 95
    assert retrieval["map"] < 20


def test_predictions_are_stored_by_row(workspace):
    data = make_data(noise=2)
    (record,) = run(Prototypes, "gzsl", Given("A", data))
    with h5py.File(workspace / "results" / f"{record['id']}.h5") as file:
        rows, answers = file["0/row"][:], file["0/top_label"][:, 0]
        assert np.array_equal(file["0/label"], data.labels[rows])
    assert np.array_equal(answers, closeness(data.features[rows], prototypes(data)).argmax(1))


def test_a_protocol_file_of_ones_own(workspace):
    (workspace / "mine.toml").write_text('kind = "zsl"\nmetrics = ["hit@2", "top1"]\n', encoding="utf-8-sig")
    (record,) = run(Prototypes, "mine.toml", Given("A", make_data(noise=3)))
    assert record["protocol"] == "mine"
    assert record["hit@2"] > record["top1"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('kind = "zsl"\nmetrics = ["H"]', "no metric 'H'"),
        ('kind = "zsl"\nmetrix = ["top1"]', "Did you mean 'metrics'"),
        ('kind = "zsl"\nmetrics = ["top1"]\nrank_by = "hit@1"', "not among the metrics"),
        ('kind = "gzsl"\nmetrics = ["H"]\ncandidates = "all-tasks"', "needs kind = 'lifelong'"),
        ('metrics = ["top1"]', "does not say its kind"),
        ("kind = zsl", "not valid TOML"),
    ],
)
def test_a_wrong_protocol_file(workspace, text, message):
    (workspace / "mine.toml").write_text(text)
    with pytest.raises(ZslbenchError, match=message):
        run(Prototypes, "mine.toml")


def test_data_that_does_not_suit_the_protocol():
    with pytest.raises(ZslbenchError, match="widths differ: A has 24, B has 30"):
        run(Prototypes, dataset=[Given("A", make_data()), Given("B", make_data(width=30))])
    with pytest.raises(ZslbenchError, match="different names"):
        run(Prototypes, dataset=[Given("A", make_data()), Given("A", make_data(1))])
    unseen_only = Given("A", replace(make_data(), test_seen=np.array([])))
    with pytest.raises(ZslbenchError, match="needs test rows of seen classes"):
        run(Prototypes, "gzsl", unseen_only)
    assert run(Prototypes, "zsl", unseen_only)[0]["top1"] > 95
