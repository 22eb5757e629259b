"""The pieces of `analytic`, against scikit-learn, autograd and direct computation."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import DotProduct, WhiteKernel
from sklearn.linear_model import Ridge
from torch.nn import functional
from torch.testing import assert_close

from support import make_data, training_set
from zslbench.training import unit
from zslbench_plugins.analytic import statistics
from zslbench_plugins.analytic.classifier.head import Belief, Head, Trial
from zslbench_plugins.analytic.classifier.regression import Regression
from zslbench_plugins.analytic.scaling import Embedding, Measurements, choose_scaling
from zslbench_plugins.analytic.statistics import merged, summarise, without
from zslbench_plugins.analytic.whitening import feature_variances, whitened_span, whitening

TRAIN = training_set(make_data(noise=1))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def summary(chosen=slice(None)):
    present, labels = TRAIN.labels[chosen].unique(return_inverse=True)
    return summarise([(TRAIN.features[chosen], labels)], TRAIN.classes.only(present), lambda rows: rows)


@settings(max_examples=20)
@given(st.integers(1, 170))
def test_the_summary_does_not_depend_on_the_chunks(size):
    order = torch.randperm(160)
    features, labels = TRAIN.features[order], TRAIN.labels[order]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(statistics, "_RESERVE_ROWS", 16 * 6)
        known, scatter, reserve = summarise([(features, labels)], TRAIN.classes, unit)
        parts = summarise(zip(features.split(size), labels.split(size), strict=True), TRAIN.classes, unit)
    assert_close((vars(parts[0]), *parts[1:]), (vars(known), scatter, reserve))
    assert reserve.labels.bincount().tolist() == [6] * 16


@settings(max_examples=20)
@given(st.integers(1, 159))
def test_statistics_can_be_joined_and_taken_apart_exactly(cut):
    first, second = torch.randperm(160).split([cut, 160 - cut])
    (whole, scatter, _), (old, old_scatter, _), (new, new_scatter, _) = map(
        summary, (slice(None), first, second)
    )

    joined, gaps = merged(old, new)
    assert_close(vars(joined.only(joined.ids.argsort())), vars(whole))
    assert_close(old_scatter.plus(new_scatter).with_rows(gaps), scatter, atol=1e-3, rtol=0)

    rest, rest_scatter = without(whole, scatter, TRAIN.features[second], TRAIN.labels[second])
    assert_close(vars(rest.only(rest.counts > 0)), vars(old), atol=1e-4, rtol=0)
    assert_close(rest_scatter, old_scatter, atol=1e-3, rtol=0)


def test_both_projections_keep_mahalanobis_distances_between_class_means():
    known, scatter, _ = summary()
    within = LinearDiscriminantAnalysis(solver="lsqr").fit(TRAIN.features, TRAIN.labels).covariance_
    shrunk = (2 * within * 160 / (160 - 16) + np.diag(feature_variances(scatter))) / 3
    gaps = known.means - known.means[0]
    wanted = (gaps.numpy() @ np.linalg.inv(shrunk) * gaps.numpy()).sum(1)
    span = whitened_span(scatter, 0.5, known.means - known.means.mean(0))
    assert span.shape == (15, 24)
    for projection in (span, whitening(scatter, 0.5)):
        np.testing.assert_allclose((gaps @ projection.T).square().sum(1), wanted, rtol=1e-3)


def test_the_posterior_equals_scikit_learns_gaussian_process():
    seen, unseen, means, noise = (
        unit(torch.randn(9, 4)),
        unit(torch.randn(3, 4)),
        torch.randn(9, 2),
        torch.rand(9),
    )
    process = GaussianProcessRegressor(
        DotProduct(10) + WhiteKernel(0.03), alpha=noise.numpy(), optimizer=None
    )
    process.fit(seen.double(), means.double())
    predicted, spread = process.predict(unseen.double(), return_std=True)
    weights, variances = Regression(seen, noise, "linear").posterior(unseen)
    np.testing.assert_allclose(weights[9:] @ means, predicted, atol=1e-3)
    np.testing.assert_allclose(variances[9:], spread[:, 0] ** 2, atol=1e-3)
    np.testing.assert_allclose(
        weights[:9] @ means, process.kernel_(seen.double()) @ process.alpha_, atol=1e-3
    )


def test_the_errors_are_those_of_leaving_a_class_out():
    seen, means = unit(torch.randn(9, 4)), torch.randn(9, 2)
    left_out = means[:1].numpy() - Ridge(0.03).fit(seen[1:], means[1:]).predict(seen[:1])
    np.testing.assert_allclose(
        Regression(seen, torch.zeros(9), "linear").errors(means)[:1], left_out, atol=1e-3
    )


def made_up_trial(rows):
    clues = torch.randn(rows, 6, 2)
    clues[:, 0] += torch.tensor([2, 0.4])
    flags = torch.zeros(rows, 6, dtype=bool)
    return Trial(clues - clues[:, :1], flags, flags, 0.0, torch.full((rows,), 0.1))


BELIEF = Belief({"a": 1.0, "b": 1.0}, {"a": 0.5, "b": 0.5})


def test_the_heads_weights_minimise_its_loss():
    trial = made_up_trial(90)
    head = Head.of(BELIEF.means, trial.shares).fitted([trial], BELIEF)
    weights = torch.tensor(list(head.weights.values()), requires_grad=True)
    loss = functional.cross_entropy(trial.clues @ weights, torch.zeros(90, dtype=int), reduction="sum")
    (0.1 * loss + (weights - 1).square().sum() / 4).backward()
    assert weights.grad.abs().max() < 1e-2


def test_a_head_learns_from_trials_in_turn_what_it_would_from_all_at_once():
    trials = [made_up_trial(200) for _ in range(3)]
    head = start = Head.of(BELIEF.means, trials[0].shares)
    for trial in trials:
        head = head.fitted([trial], BELIEF)
    assert head.weights == pytest.approx(start.fitted(trials, BELIEF).weights, abs=0.02)


def test_the_lean_falls_between_the_margins_of_seen_and_unseen_rows():
    """Seen classes lead by 9 and 8 on their own rows, and by 5 and 4 on unseen classes' rows."""
    clues = torch.tensor([[0, -9.0], [0, -8], [0, 5], [0, 4]])[..., None]
    unseen = torch.tensor([[False, True]] * 2 + [[True, False]] * 2)
    trial = Trial(clues, unseen, torch.zeros_like(unseen), 0.0, torch.full((4,), 10.0))
    assert 5 < Head.of({"a": 1.0}, clues).balanced([trial]).lean < 8


def test_measurements_are_told_from_an_embedding_and_lose_their_units():
    rows, units = torch.randn(200, 40), torch.logspace(-3, 3, 40)
    assert choose_scaling(rows, False, 0.5) == Embedding(0.5)
    assert isinstance(choose_scaling(rows[:, :3], False, 0.5), Measurements)
    mixed = (rows + 5) * units
    assert_close(choose_scaling(mixed, False, 0.5)(mixed), Measurements.of(rows)(rows), atol=1e-3, rtol=0)
