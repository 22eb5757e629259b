"""`zslbench.Model` in a service, its probabilities, and the scikit-learn estimator."""

import copy
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.utils.estimator_checks import check_estimator

import zslbench
from support import Prototypes, make_data, shared_space
from zslbench import Model, ZslbenchError
from zslbench.learning.survey import Survey
from zslbench.serving.plausibility import check_scale

DATA = shared_space(classes=12, shots=40, tests=40, noise=0.3)
NAMES = np.array(DATA.class_names)[DATA.labels]
VECTORS = dict(zip(DATA.class_names, DATA.semantics, strict=True))


def taught(method="nearest-mean", classes=DATA.class_names, **options):
    model = Model.new(method, same_space=True, **options)
    rows = DATA.trainval[np.isin(NAMES[DATA.trainval], classes)]
    model.learn(DATA.features[rows], NAMES[rows], classes={name: VECTORS[name] for name in classes})
    return model


@pytest.mark.parametrize(
    ("method", "logit_scale"), [("nearest-mean", 1e3), ("zero-shot", 0.01), ("analytic", 100)]
)
def test_probabilities_match_the_accuracy_whatever_the_scale_of_the_scores(method, logit_scale):
    found = taught(method, logit_scale=logit_scale).predict(DATA.features[DATA.test_seen], top=12)
    np.testing.assert_allclose(found.groupby("input")["probability"].sum(), 1)
    best = found[found["rank"] == 1]
    right = best["label"] == NAMES[DATA.test_seen]
    assert 0.6 < right.mean() < 0.97
    assert best["probability"].mean() == pytest.approx(right.mean(), abs=0.05)


@pytest.mark.parametrize("method", ["analytic", "zero-shot", "rail"])
def test_names_alone_give_the_encoders_own_probabilities(method):
    model = Model.new(method, same_space=True, logit_scale=20)
    model.learn(classes=VECTORS)
    rows = DATA.features[:9] / np.linalg.norm(DATA.features[:9], axis=1, keepdims=True)
    expected = softmax(20 * rows @ DATA.semantics.T, axis=1).max(axis=1)
    np.testing.assert_allclose(model.predict(rows, top=1)["probability"], expected, atol=1e-4)


def test_examples_of_one_class_do_not_set_the_probabilities_of_all():
    model = Model.new("zero-shot", same_space=True, logit_scale=20)
    model.learn(classes=VECTORS)
    expected = model.predict(DATA.features[::50])["probability"]
    model.learn(DATA.features[:40], NAMES[:40])
    np.testing.assert_allclose(model.predict(DATA.features[::50])["probability"], expected, rtol=1e-4)


def test_few_known_rows_and_most_strangers_are_none_of_these():
    found = taught(classes=DATA.class_names[:6]).predict(DATA.features[DATA.test_seen], top=1)
    is_known = DATA.labels[DATA.test_seen] < 6
    assert 0.01 < found["none_of_these"][is_known].mean() < 0.12
    assert found["none_of_these"][~is_known].mean() > 0.4
    assert (found["none_of_these"] == (found["familiarity"] < 0.5)).all()


def test_where_strangers_stay_far_away_no_known_row_is_turned_away():
    data = shared_space(classes=12, shots=10, tests=30, width=64, noise=0.05)
    model, rows = Model.new("nearest-mean"), data.trainval[data.labels[data.trainval] < 6]
    model.learn(data.features[rows], data.labels[rows])
    found = model.predict(data.features[data.test_seen], top=1)
    assert found["none_of_these"].tolist() == (data.labels[data.test_seen] >= 6).tolist()


def test_a_class_from_examples_alone_joins_a_shared_space():
    model, rows = taught("analytic", DATA.class_names[:-1]), DATA.labels == 11
    changes = model.learn(DATA.features[rows][:20], "newcomer")
    assert changes.new_classes == {"newcomer": 20}
    labels = model.predict(DATA.features[DATA.test_seen], top=1)["label"]
    assert (labels[rows[DATA.test_seen]] == "newcomer").mean() > 0.6
    assert (labels[~rows[DATA.test_seen]] == "newcomer").mean() < 0.05


def test_rows_in_every_form():
    model, rows = taught(), DATA.features[:2]
    expected = model.predict(rows)
    for given_rows in (
        rows.tolist(),
        list(rows),
        torch.tensor(rows),
        pd.DataFrame(rows),
        [rows[:1], rows[1:]],
    ):
        pd.testing.assert_frame_equal(model.predict(given_rows), expected, atol=1e-4)
    pd.testing.assert_frame_equal(model.predict(rows[0].tolist()), expected[:5], atol=1e-4)
    pd.testing.assert_frame_equal(copy.deepcopy(model).predict(rows), expected)
    assert model.predict(rows[:0]).empty
    for wrong in (None, {"a": 1}, [[1, 2], [3]], rows[:, :5], b"bytes"):
        with pytest.raises(ZslbenchError):
            model.predict(wrong)


class Moody(Prototypes):
    """It draws random numbers whenever it can, counts its scorers, and fails on a task of one class."""

    built = 0

    def fit(self, train):
        self.maps.append(torch.randn(1))
        assert len(train.classes.ids) > 1
        self.maps.pop()
        super().fit(train)

    def scorer(self, classes):
        Moody.built += 1
        score, shift = super().scorer(classes), np.random.rand()
        return lambda features: score(features) + shift + torch.rand(1) + random.random()


def streams():
    return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()


def test_threads_get_the_same_answers_from_one_classifier_and_the_callers_streams_stay():
    before = streams()
    model, built = taught(Moody), Moody.built
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: model.predict(DATA.features[:4])["score"].tolist(), range(24)))
    assert all(scores == found[0] for scores in found)
    assert Moody.built == built + 1
    assert streams() == before


def test_a_loaded_model_never_seeds_the_streams_that_other_threads_draw_from(monkeypatch):
    taught("analytic").save("m.h5")
    model = Model.load("m.h5")
    for module, name in (
        (random, "seed"),
        (np.random, "seed"),
        (np.random, "set_state"),
        (torch, "manual_seed"),
    ):
        monkeypatch.setattr(module, name, None)
    assert len(model.predict(DATA.features[:50], top=1)) == 50


def test_predictions_during_a_lesson_are_those_of_before_or_after():
    model, rows = taught(classes=DATA.class_names[:6]), DATA.features[-3:]
    before = model.predict(rows)["label"].tolist()
    with ThreadPoolExecutor(1) as pool:
        lesson, found = pool.submit(model.learn, DATA.features[-80:], NAMES[-80:], classes=VECTORS), []
        while not lesson.done():
            found.append(model.predict(rows)["label"].tolist())
    after = model.predict(rows)["label"].tolist()
    assert lesson.result().rows == 80
    assert before != after
    assert all(labels in (before, after) for labels in found)


def test_a_failed_lesson_leaves_the_model_as_it_was():
    model = taught(Moody, DATA.class_names[:6])
    classes, expected = model.classes, model.predict(DATA.features[:3])
    for labels, message in (
        (NAMES[-9:], "failed while fitting"),
        (NAMES[:3], "3 labels"),
        ([None] * 9, "a name"),
    ):
        with pytest.raises(ZslbenchError, match=message):
            model.learn(DATA.features[-9:], labels, classes=VECTORS)
    assert model.classes == classes
    pd.testing.assert_frame_equal(model.clone().predict(DATA.features[:3]), expected)


@given(
    st.integers(0, 999), st.sampled_from([2, 5, 40, 300]), st.integers(1, 30), st.floats(-6, 6), st.booleans()
)
def test_ordinary_rows_pass_and_another_scale_does_not(seed, width, count, exponent, skewed):
    generator = np.random.default_rng(seed)
    rows = generator.normal(size=(64 + count, width))
    rows = (np.exp(rows / 2) if skewed else rows) * 10**exponent
    survey = Survey().with_scale(rows[:64])
    check_scale(survey, rows[64:], "x")
    for factor in (255, 1 / 255):
        with pytest.raises(ZslbenchError, match=r"values from .* and the model's values from"):
            check_scale(survey, factor * rows, "x")


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
def test_the_estimator_passes_scikit_learns_checks():
    results = check_estimator(zslbench.Classifier("nearest-mean"), on_fail=None)
    assert len(results) > 40
    assert {row["check_name"]: row["exception"] for row in results if row["status"] == "failed"} == {}


def test_the_estimator_names_classes_without_examples_and_learns_in_parts():
    data = make_data()
    features, labels = data.features[data.trainval], data.labels[data.trainval]
    classifier = zslbench.Classifier(class_vectors=data.semantics)
    classifier.partial_fit(features[:80], labels[:80]).partial_fit(features[80:], labels[80:])
    assert classifier.classes_.tolist() == list(range(21))
    assert classifier.score(data.features[data.test_unseen], data.labels[data.test_unseen]) > 0.5
    assert classifier.score(data.features[data.test_seen], data.labels[data.test_seen]) > 0.8

    plain = zslbench.Classifier().partial_fit(
        features[:20], ["Cat"] * 10 + ["cat"] * 10, ["Cat", "cat", "dog"]
    )
    assert plain.predict(features[[0, 19]]).tolist() == ["Cat", "cat"]
    assert not plain.predict_proba(features)[:, 2].any()
