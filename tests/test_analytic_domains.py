"""`analytic` on tasks that lie far apart in one shared space."""

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import zslbench
from zslbench import Classes, Train
from zslbench.training import unit
from zslbench_plugins.analytic.domains import Domains
from zslbench_plugins.analytic.method import Analytic

WIDTH, CLASSES = 32, 8


class World:
    """Two domains of eight classes, and two classes more. Each domain's means differ where the other's rows vary."""

    def __init__(self, far=True):
        torch.manual_seed(0)
        self.domain = (torch.arange(2 * CLASSES + 2) // CLASSES) % 2
        noisy = torch.arange(WIDTH) % 2 == (self.domain[:, None] if far else 0 * self.domain[:, None])
        self.spread = torch.where(noisy, 0.3, 0.05)
        centres = 3 * unit(torch.randn(2, WIDTH))
        self.means = centres[self.domain] + 0.08 * torch.randn(len(self.domain), WIDTH)
        self.names = unit(self.means + 0.2 * torch.randn_like(self.means))

    def draw(self, ids, shots):
        labels = torch.arange(len(ids)).repeat(shots)
        return self.means[ids][labels] + self.spread[ids][labels] * torch.randn(len(labels), WIDTH), labels

    def classes(self, ids):
        return Classes(self.names[ids], ids < 2 * CLASSES, 0, ids, 0, same_space=True, logit_scale=20)

    def taught(self, *tasks):
        method = Analytic.create(Analytic.settings, torch.device("cpu"))
        for ids in tasks:
            method.fit(Train(*self.draw(ids, 20), self.classes(ids)))
        return method

    def accuracy(self, method):
        rows, labels = self.draw(BOTH, 100)
        return float((method.scorer(self.classes(BOTH))(rows).argmax(1) == labels).float().mean())


BOTH = torch.arange(2 * CLASSES)
FIRST, SECOND = BOTH.split(CLASSES)


def test_each_domain_is_whitened_by_its_own_rows():
    world = World()
    assert world.accuracy(world.taught(FIRST, SECOND)) > world.accuracy(world.taught(BOTH)) + 0.1


def test_tasks_that_vary_alike_share_one_classifier_however_far_apart():
    assert not isinstance(World(far=False).taught(FIRST, SECOND).spaces[0], Domains)


def test_later_rows_join_the_domains_of_their_classes():
    world = World()
    method = world.taught(FIRST[:6], SECOND, BOTH)
    first, second = (part.space.known for part in method.spaces[0].parts)
    assert (first.ids.tolist(), second.ids.tolist()) == (FIRST.tolist(), SECOND.tolist())
    assert (first.counts.tolist(), second.counts.tolist()) == ([40] * 6 + [20] * 2, [40] * 8)


@pytest.mark.parametrize("ids", [torch.arange(18), BOTH, torch.arange(16, 18)], ids=["all", "seen", "unseen"])
def test_scores_are_finite_log_probabilities_whatever_the_batch(ids):
    world = World()
    score = world.taught(FIRST, SECOND).scorer(world.classes(ids))
    rows = world.draw(torch.arange(18), 1)[0]
    scores = score(rows)
    assert scores.isfinite().all()
    assert_close(scores.exp().sum(1).float(), torch.ones(18))
    assert_close(torch.cat([score(row[None]) for row in rows]), scores, atol=1e-2, rtol=1e-3)


def test_a_saved_model_keeps_its_domains_and_learns_on(tmp_path):
    world, model = World(), zslbench.Model.new("analytic", same_space=True, logit_scale=20)
    for ids in (FIRST, SECOND):
        rows, labels = world.draw(ids, 20)
        model.learn(rows.numpy(), ids[labels].numpy(), classes={int(i): world.names[i].numpy() for i in ids})
    model.save(tmp_path / "model.h5")
    loaded = zslbench.Model.load(tmp_path / "model.h5")
    rows, labels = (part.numpy() for part in world.draw(BOTH, 30))
    for each in (model, loaded):
        each.learn(rows[:32], labels[:32])
    kept, reloaded = (each.predict(rows[32:], top=1) for each in (model, loaded))
    np.testing.assert_allclose(kept["probability"], reloaded["probability"], atol=1e-4)
    assert (reloaded["label"].astype(int) == labels[32:]).mean() > 0.9
