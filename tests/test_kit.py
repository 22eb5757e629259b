"""The conformance checks, and the package that `plugin new` writes."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
import torch

from support import METHODS, NEAREST
from zslbench import Method, Range
from zslbench.testing import CHECKS, check_method, findings


class Sound(Method):
    def fit(self, train):
        self.mean = train.features.mean(0)
        self.map = torch.linalg.pinv(train.classes.semantics[train.labels]) @ (train.features - self.mean)

    def scorer(self, classes):
        return lambda features: self.score(features, classes.semantics @ self.map + self.mean)

    def score(self, features, prototypes):
        return -torch.cdist(features, prototypes)


class WrongSpace(Sound):
    search_space = {"rate": Range(0, 1)}  # noqa: RUF012


class Transposed(Sound):
    def retrieval_scorer(self, classes):
        return lambda features: self.scorer(classes)(features).T


class Squeezed(Sound):
    def score(self, features, prototypes):
        return super().score(features, prototypes).squeeze()


class DividesByLength(Sound):
    def score(self, features, prototypes):
        return super().score(features, prototypes) / features.norm(dim=1, keepdim=True)


class OwnDice(Sound):
    def fit(self, train):
        super().fit(train)
        self.map += 0.1 * np.random.default_rng().normal()


class CentresInPlace(Sound):
    def fit(self, train):
        super().fit(train)
        train.features.sub_(self.mean)


class CentresTheBatch(Sound):
    def score(self, features, prototypes):
        return super().score(features - features.mean(0) + self.mean, prototypes)


class RemembersTheClasses(Sound):
    def scorer(self, classes):
        _, order = classes.semantics[:, 0].sort()
        return lambda features: super(RemembersTheClasses, self).scorer(classes)(features)[:, order]


class OneMapForAll(Sound):
    lifelong = True


class KeepsTheImages(Sound):
    def fit(self, train):
        super().fit(train)
        self.images = train.features


class KeepsAFunction(Sound):
    def fit(self, train):
        super().fit(train)
        self.activation = lambda rows: rows


class SmallerIsBetter(Sound):
    def score(self, features, prototypes):
        return torch.cdist(features, prototypes)


BROKEN = {
    "settings": WrongSpace,
    "shapes": Transposed,
    "one-row": Squeezed,
    "finite": DividesByLength,
    "same-seed": OwnDice,
    "inputs-unchanged": CentresInPlace,
    "batch-independence": CentresTheBatch,
    "class-order": RemembersTheClasses,
    "semantic-width": OneMapForAll,
    "bounded-state": KeepsTheImages,
    "resumable": KeepsAFunction,
    "above-chance": SmallerIsBetter,
}


@pytest.mark.parametrize("check", CHECKS)
def test_each_check_catches_its_broken_method_and_no_other_check_does(check):
    failed = {found.check for found in findings(BROKEN[check]) if found.fault}
    assert failed - ({"above-chance"} if check == "class-order" else set()) == {check}
    with pytest.raises(AssertionError, match=f"{BROKEN[check].__name__} fails {check}: "):
        check_method(BROKEN[check], check)


@pytest.mark.parametrize("method", [Sound, *METHODS])
def test_every_built_in_method_passes(method):
    assert [found.fault for found in findings(method)] == [None] * len(CHECKS)


def test_the_command_names_what_fails(project, cli):
    assert "All 12 checks passed" in cli("plugin check nearest.py").stdout
    (project / "nearest.py").write_text(NEAREST.replace("else -1", "else 1"))
    result = cli("plugin check nearest.py:Nearest", code=1)
    assert "FAIL  Nearest fails above-chance" in result.stdout
    assert "1 of 12 checks failed" in result.stderr


def test_a_generated_package_installed_with_pip_reaches_the_leaderboard(workspace, cli, process, monkeypatch):
    cli("plugin new My-idea")
    pip = "pip install --quiet --no-index --no-deps --no-build-isolation --target site ./My-idea"
    subprocess.run([sys.executable, "-m", *pip.split()], check=True)
    (workspace / "My-idea" / "src").rename(workspace / "out-of-reach")
    monkeypatch.setenv("PYTHONPATH", str(workspace / "site"), prepend=os.pathsep)
    assert process("list").stdout.count("my-idea") == 4
    process("run --method my-idea --dataset my-idea-toy --protocol my-idea-top2")
    (row,) = json.loads(process("leaderboard --format json").stdout)
    assert (row["method"], row["dataset"], row["protocol"]) == ("My-idea", "My-idea-toy", "My-idea-top2")
    assert row["hit@2"] > 80
    tested = subprocess.check_output([sys.executable, "-m", "pytest", "-q", "My-idea"], text=True)
    assert "12 passed" in tested
    assert "All 12 checks passed" in process("plugin check").stdout


@pytest.mark.parametrize(
    ("name", "message"),
    [("lzsl", "installed plugin"), ("3d", "cannot name"), ("a;b", "cannot name"), ("A", "exists")],
)
def test_a_name_that_would_not_work_is_refused(project, cli, name, message):
    assert message in cli(f"plugin new {name}", code=1).stderr


def test_a_package_never_takes_the_name_of_an_installed_module(workspace, cli):
    cli("plugin new numpy")
    assert 'name = "numpy-zsl"' in (workspace / "numpy" / "pyproject.toml").read_text()
    assert (workspace / "numpy" / "src" / "numpy_zsl").is_dir()
