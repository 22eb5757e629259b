import copy
import math

import pytest
import torch
from torch.distributions import Normal
from torch.distributions import kl_divergence as oracle_kl
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

from support import Given, fitted, make_data, run, training_set
from zslbench import Classes, Train
from zslbench.training import Adam, Scaled
from zslbench_plugins.cada import selection
from zslbench_plugins.cada.alignment import Alignment, Weights, kl_divergence, warmed_up, wasserstein
from zslbench_plugins.cada.lzsl import Lzsl, LzslKd
from zslbench_plugins.cada.networks import Encoder, Gaussian, Vae, distillation
from zslbench_plugins.cada.sequential import L1, L2, Base, Sft
from zslbench_plugins.cada.settings import PRESETS, CadaSettings

QUICK = PRESETS["small"] | {"epochs": 8, "batch_size": 32, "image_encoder_width": 48, "latent_size": 8}


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def gaussian(mean, v):
    return Gaussian(torch.tensor(mean, dtype=torch.float32), torch.tensor(v, dtype=torch.float32))


def task(position):
    return training_set(make_data(position), position)


def after_two_tasks(cls, **settings):
    """The method, and a copy of its image encoder after the first task."""
    method = fitted(cls, task(0), **QUICK | settings)
    first = copy.deepcopy(method.image.encoder)
    method.fit(task(1))
    return method, first


def weight_drift(cls, **settings):
    method, first = after_two_tasks(cls, **settings)
    return (method.image.encoder.body.weight - first.body.weight).abs().mean()


def test_losses_by_hand():
    a = gaussian([[3, 0], [1, 1]], [[0, 2 * math.log(5)], [0, 0]])
    b = gaussian([[0, 0], [1, 1]], [[0, 0], [0, 0]])
    assert wasserstein(a, b).item() == pytest.approx(5)  # the root of 3 squared and (5 - 1) squared
    assert distillation(a, b).item() == pytest.approx(3 + 2 * math.log(5))
    assert_close(kl_divergence(a), oracle_kl(Normal(a.mean, (a.v / 2).exp()), Normal(0, 1)).sum())


def test_alignment_has_a_gradient_where_the_distributions_agree():
    mean = torch.zeros(1, 2, requires_grad=True)
    wasserstein(Gaussian(mean, mean), gaussian([[0, 0]], [[0, 0]])).backward()
    assert mean.grad.isfinite().all()


def test_warm_ups_follow_the_authors_and_stretch():
    paper = CadaSettings()
    assert warmed_up(paper, 0) == (0, 0, 0)
    assert warmed_up(paper, 14) == pytest.approx((0.25 * 14 / 93, 0, 8.13 / 2))
    assert warmed_up(paper, 48) == pytest.approx((0.25 * 48 / 93, 2.37 / 2, 8.13))
    assert warmed_up(paper, 99) == (0.25, 2.37, 8.13)
    assert warmed_up(CadaSettings(epochs=25), 12) == warmed_up(paper, 48)


def test_the_two_kinds_of_sampling():
    latent = Gaussian(torch.zeros(20_000, 2), torch.full((20_000, 2), math.log(4)))
    authors, textbook = latent.sample("authors"), latent.sample("textbook")
    assert torch.equal(authors[:, 0], authors[:, 1])
    assert (authors.std().item(), textbook.std().item()) == pytest.approx((4, 2), rel=0.02)
    assert abs(textbook.T.corrcoef()[0, 1]) < 0.03


@pytest.mark.parametrize("rows", [8, 40])  # fewer and more than there are classes
@pytest.mark.parametrize("cross", [0, 1.5])
def test_the_batched_loss_equals_the_papers_terms_one_by_one(rows, cross):
    train, image, semantic = task(0), Vae(24, 9, 4, 10), Vae(6, 7, 4, 8)
    alignment = Alignment(
        image,
        semantic,
        Scaled(train.features, torch.clone),
        train.labels,
        train.classes.semantics,
        CadaSettings(),
    )
    batch = torch.randperm(160)[:rows]
    torch.manual_seed(1)
    found = alignment.loss(batch, Weights(0.2, cross, 3), None, None)
    torch.manual_seed(1)
    x, c = train.features[batch], train.classes.semantics[train.labels[batch]]
    q_x, q_c = image.encoder(x), semantic.encoder(c)
    z_x, z_c = (q.mean + q.v.exp() * e for q, e in zip((q_x, q_c), torch.randn(2, rows, 1), strict=True))

    def error(for_image, for_semantic):
        return (image.decoder(for_image) - x).abs().sum() + (semantic.decoder(for_semantic) - c).abs().sum()

    regular = 0.2 * (kl_divergence(q_x) + kl_divergence(q_c)) + 3 * wasserstein(q_x, q_c)
    assert_close(found, error(z_x, z_c) + cross * error(z_c, z_x) + regular)


def test_both_selections_by_hand():
    encoder = Encoder(3, 3, 1).requires_grad_(False)
    encoder.body.weight[:] = torch.tensor([[-1, 0, 0], [0, 1, 0], [0, 0, 1]])
    encoder.mean.weight[:], encoder.v.weight[:] = torch.tensor([[-1, 0, 0]]), torch.tensor([[0, 0, 1]])
    searched, authors = selection.searched_masks(encoder), selection.authors_masks(encoder)
    assert searched[encoder.body.weight].int().tolist() == [[0, 1, 0], [1, 1, 1], [0, 1, 0]]
    assert searched[encoder.mean.weight].int().tolist() == [0, 1, 0]
    assert selection.frozen_share(encoder, searched) == (5 + 1 + 2) / 20
    assert [mask.int().tolist() for mask in authors.values()] == [[1, 0, 0], [1, 1, 1], [1, 1, 0]]


@pytest.mark.parametrize(
    ("retraining", "held"), [("authors", {"body", "mean"}), ("algorithm-1", {"mean", "v"})]
)
def test_frozen_weights_stay_put_in_both_phases(monkeypatch, retraining, held):
    between, freeze = {}, Adam.freeze

    def watch(optimiser, masks):
        between.update({weight: (weight.detach().clone(), mask) for weight, mask in masks.items()})
        freeze(optimiser, masks)

    monkeypatch.setattr(Adam, "freeze", watch)
    method, first = after_two_tasks(Lzsl, retraining=retraining, sparsity=0.3, epochs=20, learning_rate=0.01)
    for name, layer in method.image.encoder.named_children():
        assert torch.equal(between[layer.weight][0], getattr(first, name).weight) == (name in held)
    for weight, (before, mask) in between.items():
        frozen = mask.expand_as(weight)
        assert torch.equal(weight[frozen], before[frozen])
        assert not torch.equal(weight[~frozen], before[~frozen])
    assert 0 < method.diagnostics()["frozen_share"] < 1


def test_penalties_hold_the_weights_and_base_starts_afresh():
    free = weight_drift(Sft)
    assert weight_drift(L1, penalty=0) == weight_drift(L2, penalty=0) == free
    assert max(weight_drift(L1, penalty=50), weight_drift(L2, penalty=5000)) < free / 4
    assert weight_drift(Base) > 2 * free


def test_distillation_holds_the_outputs():
    def output_drift(weight):
        method, first = after_two_tasks(LzslKd, distillation=weight)
        rows = method.memories[1].scale(task(1).features)
        return distillation(method.image.encoder(rows), first(rows))

    assert output_drift(20) < output_drift(0) / 3


def test_no_step_reads_a_value_back():
    def reads(epochs):
        found = []

        class Watch(TorchDispatchMode):
            def __torch_dispatch__(self, function, types, args=(), kwargs=None):
                found.append(any(word in str(function) for word in ("local_scalar", "nonzero", "unique")))
                return function(*args, **(kwargs or {}))

        with Watch():
            after_two_tasks(Lzsl, epochs=epochs)
        return sum(found)

    assert reads(1) == reads(3) > 0


def test_lifelong_state_holds_no_rows_and_the_frozen_share_is_recorded():
    def record(rows):
        tasks = [Given(name, make_data(seed, rows=rows)) for seed, name in enumerate("AB")]
        return run("lzsl", dataset=tasks, settings=QUICK)[0]

    few, many = record(15), record(45)
    assert few["state_bytes"] == many["state_bytes"]
    assert [list(stage["diagnostics"]) for stage in few["stages"]] == [["frozen_share"]] * 2


WHOLE = training_set(make_data(seen=12, rows=30))


def part(position, first, stop):
    """Some of WHOLE's classes, as a task of one stream."""
    rows, ids = (WHOLE.labels >= first) & (WHOLE.labels < stop), torch.arange(first, stop)
    classes = Classes(WHOLE.classes.semantics[ids], WHOLE.classes.seen[ids], position, ids, space=0)
    return Train(WHOLE.features[rows], WHOLE.labels[rows] - first, classes)


@pytest.mark.parametrize("cls", [Sft, Lzsl, L2])
def test_a_stream_shares_one_scaler_and_classifier_and_keeps_its_earlier_classes(cls):
    method = fitted(cls, part(0, 0, 4), **QUICK | {"epochs": 20, "learning_rate": 3e-3})
    method.fit(part(1, 4, 8))
    method.fit(part(2, 7, 12))  # with more rows of class 7
    assert (list(method.memories), method.streams[0].ids.tolist()) == ([0], list(range(12)))
    assert_close(method.memories[0].scale(WHOLE.features).aminmax(dim=0), (torch.zeros(24), torch.ones(24)))
    right = method.scorer(part(2, 0, 12).classes)(WHOLE.features).argmax(1) == WHOLE.labels
    assert right[WHOLE.labels < 4].float().mean() > 0.3  # chance is 0.08


def test_the_anchor_holds_earlier_classes_embeddings():
    def drift(weight):
        method = fitted(Sft, part(0, 0, 4), **QUICK | {"anchor_weight": weight})
        before = method.memories[0].semantic_encoder(WHOLE.classes.semantics[:4])
        method.fit(part(1, 4, 12))
        return distillation(method.memories[0].semantic_encoder(WHOLE.classes.semantics[:4]), before)

    assert drift(5) < drift(0) / 3
