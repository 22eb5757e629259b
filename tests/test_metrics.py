from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as oracle

from zslbench import Result, retention
from zslbench.metrics.ranks import Ranking, Ranks

seeds = st.integers(0, 10**6)


def measure(metric, scores, labels, seen=0):
    scores = np.array(scores, dtype=float)
    labels = np.array(labels)
    ranks = Ranks.of(scores, labels, np.arange(scores.shape[1]) < seen)
    return float(Result(ranks, labels, np.zeros_like(labels)).metric(metric)) / 100


def search(metric, scores, relevant):
    return Ranking.of(np.array(scores, dtype=float), np.array(relevant, dtype=bool)).metric(metric)


def draw(seed, classes=7, rows=40):
    random = np.random.default_rng(seed)
    labels = np.r_[np.arange(classes), random.integers(classes, size=rows - classes)]
    return random.normal(size=(rows, classes)) + np.eye(classes)[labels], labels


def test_top1_averages_over_classes_and_hit_over_images():
    scores, labels = [[1, 0]] * 100, [0] * 90 + [1] * 10
    assert measure("top1", scores, labels) == pytest.approx(0.5)
    assert measure("hit@1", scores, labels) == pytest.approx(0.9)


@given(seeds)
def test_classification_equals_scikit_learn(seed):
    scores, labels = draw(seed)
    assert measure("top1", scores, labels) == pytest.approx(
        oracle.balanced_accuracy_score(labels, scores.argmax(1))
    )
    for k in (1, 5):
        assert measure(f"hit@{k}", scores, labels) == pytest.approx(
            oracle.top_k_accuracy_score(labels, scores, k=k)
        )
    recall = oracle.recall_score(labels, scores.argmax(1), average=None)
    s, u = recall[:4].mean(), recall[4:].mean()
    found = [measure(metric, scores, labels, seen=4) for metric in ("u", "s", "H")]
    assert found == pytest.approx([u, s, 2 * u * s / (u + s)])


@given(seeds)
def test_ausuc_equals_a_sweep_over_every_offset(seed):
    scores, labels = draw(seed, rows=16)
    margins = np.sort(scores[:, :4].max(1) - scores[:, 4:].max(1))
    curve = []
    for offset in np.r_[margins[0] - 1, (margins[1:] + margins[:-1]) / 2, margins[-1] + 1]:
        right = (scores - offset * (np.arange(7) < 4)).argmax(1) == labels
        recall = np.bincount(labels, right) / np.bincount(labels)
        curve.append((recall[4:].mean(), recall[:4].mean()))
    assert measure("ausuc", scores, labels, seen=4) == pytest.approx(oracle.auc(*zip(*curve, strict=True)))


def test_ausuc_by_hand():
    # As the offset grows: (u, s) = (0, 1), (1/2, 1), then a tied pair turns to (1, 1/2), then (1, 0).
    scores, labels = [[3, 0], [1, 0], [1, 0], [0, 1]], [0, 0, 1, 1]
    assert measure("ausuc", scores, labels, seen=1) == pytest.approx(0.5 + 0.5 * 0.75)


def test_a_tie_shares_its_credit():
    scores = [[9, 5, 5, 5, 0]]
    assert [measure(f"hit@{k}", scores, [2]) for k in (1, 2, 3, 4, 9)] == pytest.approx(
        [0, 1 / 3, 2 / 3, 1, 1]
    )


@given(seeds)
def test_tied_classes_get_the_mean_over_all_orders(seed):
    scores, labels = draw(seed, classes=4, rows=9)
    scores = scores.round()
    for metric in ("top1", "hit@2"):
        broken = [measure(metric, scores + np.array(order) / 10, labels) for order in permutations(range(4))]
        assert measure(metric, scores, labels) == pytest.approx(np.mean(broken))


def test_h_is_zero_when_nothing_is_right_and_untested_classes_do_not_count():
    assert measure("H", [[0, 1], [1, 0]], [0, 1], seen=1) == 0
    assert measure("s", [[1, 0, 0], [0, 0, 1]], [0, 2], seen=2) == 1


def test_retrieval_by_hand():
    scores, relevant = [7, 6, 5, 4, 3, 2, 1], [1, 0, 1, 0, 0, 0, 1]
    assert search("map", scores, relevant) == pytest.approx((1 + 2 / 3 + 3 / 7) / 3)
    assert search("map@5", scores, relevant) == pytest.approx((1 + 2 / 3) / 3)
    assert search("map@2", scores, relevant) == pytest.approx(1 / 2)
    assert search("precision@5", scores, relevant) == pytest.approx(2 / 5)
    assert search("map", [1, 1], [1, 0]) == pytest.approx(0.75)


@given(seeds)
def test_average_precision_equals_scikit_learn(seed):
    scores, labels = draw(seed)
    expected = oracle.average_precision_score(labels == 0, scores[:, 0])
    assert search("map", scores[:, 0], labels == 0) == pytest.approx(expected)


@pytest.mark.parametrize("seed", range(6))
def test_tied_rows_get_the_mean_over_all_orders(seed):
    random = np.random.default_rng(seed)
    scores, relevant = random.integers(3, size=5), random.permutation([1, 1, seed % 2, 0, 0])
    orders = [scores + np.array(order) / 10 for order in permutations(range(5))]
    expected = np.mean([oracle.average_precision_score(relevant, order) for order in orders])
    assert search("map", scores, relevant) == pytest.approx(expected)
    for metric in ("map@3", "precision@3"):
        assert search(metric, scores, relevant) == pytest.approx(
            np.mean([search(metric, o, relevant) for o in orders])
        )


def test_forgetting_and_backward_transfer_by_hand():
    assert retention([[50], [60, 40], [45, 42, 99]]) == {"forgetting": 6.5, "backward_transfer": -1.5}
    assert retention([[50]]) == {"forgetting": 0, "backward_transfer": 0}
