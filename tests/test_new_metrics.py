"""The figures of streams, base-to-new and cross-domain, worked by hand."""

import numpy as np
import pytest
import torch

from support import Given, run
from zslbench import Data, Method

pytestmark = pytest.mark.filterwarnings("ignore:.*chance")


def one_hot(names, tests, first=0, unseen=(), width=8):
    """Each class has five training rows and its number of test rows. A row's features name its class."""
    labels = np.r_[np.arange(len(names)).repeat(5), np.arange(len(names)).repeat(tests)]
    vectors, row = np.eye(width, dtype="float32")[first : first + len(names)], np.arange(len(labels))
    features = vectors[labels] + np.linspace(0, 0.01, len(labels), dtype="float32")[:, None]
    is_test, is_unseen = row >= 5 * len(names), np.isin(labels, unseen)
    splits = row[~is_test & ~is_unseen], row[is_test & ~is_unseen], row[is_test & is_unseen]
    return Data(features, labels, vectors, *splits, list(names), same_space=True)


def scripted(*answers):
    """A method whose answers, after each task, are a list: for each true class, its order of preference."""

    class Scripted(Method):
        lifelong = incremental = True

        def fit(self, train):
            pass

        def scorer(self, classes):
            table = torch.zeros(8, 8)
            for true, order in enumerate(answers[classes.task]):
                table[true, [int(digit) for digit in order]] = torch.arange(len(order), 0, -1.0)
            return lambda rows: table[rows.argmax(1)][:, classes.semantics.argmax(1)]

    return Scripted


def test_a_static_stream():
    # Right classes after each task: 0 1 | 2 (of 4 unseen); 0 2 3 | 4 (of 2); 2 4 5.
    method = scripted("012000", "002340", "102245")
    (record,) = run(method, "continual-static", Given("A", one_hot("abcdef", 5)))
    s, u = [100, 75, 50], [25, 50]
    assert record["mean"] == pytest.approx(
        {"mSA": np.mean(s), "mUA": np.mean(u), "mH": (40 + 60) / 2, "forgetting": (100 + 50) / 2}
    )
    assert [stage["scores"]["A"]["s"] for stage in record["stages"]] == s
    assert record["scores"] == {"A": record["mean"]}


def test_a_dynamic_stream():
    # Task 1 is 0, 1 and the unseen 4; task 2 is 2, 3 and the unseen 5.
    method = scripted("010040", "002340")
    (record,) = run(method, "continual-dynamic", Given("A", one_hot("abcdef", 3, unseen=[4, 5])))
    assert record["mean"] == pytest.approx({"mSA": 87.5, "mUA": 75, "mH": (100 + 60) / 2, "forgetting": 50})


def test_base_to_new():
    # Base is 0, 1, 2. Classes 1 and 3 lose to the other half, and are right within their own. 4 is wrong in both.
    method = scripted(["0", "31", "2", "03", "3"])
    (record,) = run(method, "base-to-new:shots=2", Given("A", one_hot("abcde", [1, 2, 3, 4, 5])))
    assert record["mean"] == pytest.approx({"base": 100, "new": 50, "HM": 200 / 3, "H": 0})
    (record,) = run(
        scripted(["0", "31", "2", "3", "3"]), "base-to-new:shots=2", Given("A", one_hot("abcde", 2))
    )
    assert record["H"] == pytest.approx(2 * (200 / 3) * 50 / (200 / 3 + 50))


def test_few_shot_averages_over_classes():
    (record,) = run(scripted("010"), "few-shot:shots=1", Given("A", one_hot("abc", [1, 1, 8])))
    assert record["top1"] == pytest.approx(200 / 3)


def test_generalised_few_shot():
    (record,) = run(scripted("0120"), "generalised-few-shot", Given("A", one_hot("abcd", 4, unseen=[2, 3])))
    assert record["mean"] == pytest.approx({"u": 50, "s": 100, "H": 200 / 3})


def test_cross_domain():
    # Each data set's classes have one and three test rows, and accuracy is over images.
    datasets = [Given(names, one_hot(names, [1, 3], 2 * n)) for n, names in enumerate(["ab", "cd", "ef"])]
    method = scripted("012000", "002305", "102345")
    (record,) = run(method, "cross-domain:shots=2", datasets)
    table = np.array([[100, 25, 0], [25, 100, 75], [0, 100, 100]])
    assert [
        [own["hit@1"] for own in stage["scores"].values()] for stage in record["stages"]
    ] == table.tolist()
    assert record["mean"] == pytest.approx(
        {"transfer": (25 + 37.5) / 2, "average": table.mean(), "last": 200 / 3}
    )
