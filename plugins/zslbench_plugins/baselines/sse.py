"""SSE (Zhang and Saligrama, 2015): classes and images as mixtures of the seen classes.

f(x, y) = sum over seen classes s of z[y, s] <w, relu(x - v[s])>, trained as in the authors' demo.
"""

from typing import ClassVar

import torch
from pydantic import NonNegativeInt, PositiveFloat
from torch import Tensor

from zslbench import Classes, Method, Range, Scorer, Settings, State, Stored, Train
from zslbench.training import Scaled, precise, product, span, unit

_MOST_RIVALS = 200  # wrong classes paired with each class, which keeps memory linear in the classes
_BLOCK = 2_000_000  # entries of a (rows, classes, features) array worked on at a time


class SseSettings(Settings):
    smoothing: PositiveFloat = 10.0
    svm_cost: PositiveFloat = 10.0
    rounds: NonNegativeInt = 10
    learning_rate: PositiveFloat = 1e-3


def mixtures(semantics: Tensor, seen: Tensor, smoothing: float) -> Tensor:
    """For each class vector c, the z on the simplex that minimises |c - z seen|^2 + smoothing |z|^2."""
    curvature = seen @ seen.T + smoothing * torch.eye(len(seen), device=seen.device)
    steepest, target = curvature.abs().sum(1).max(), semantics @ seen.T
    root = (steepest / smoothing).sqrt()
    codes = ahead = torch.full_like(target, 1 / len(seen))
    # Accelerated projected gradient, whose error falls as exp(-steps / root).
    for _ in range(min(int(15 * root), 5000)):
        previous, codes = codes, _onto_simplex(ahead - (ahead @ curvature - target) / steepest)
        ahead = codes + (root - 1) / (root + 1) * (codes - previous)
    return codes


def _onto_simplex(rows: Tensor) -> Tensor:
    count = torch.arange(1, rows.shape[1] + 1, device=rows.device)
    levels = (rows.sort(descending=True).values.cumsum(1) - 1) / count
    return (rows - levels.amax(1, keepdim=True)).relu()


def linear_svm(rows: Tensor, signs: Tensor, cost: float, start: Tensor) -> Tensor:
    """Minimise |w|^2 / 2 + cost * the squared hinges by Newton's method, which ends when their set does."""

    def objective(weights: Tensor) -> Tensor:
        return weights.square().sum() / 2 + cost * (1 - signs * (rows @ weights)).relu().square().sum()

    weights = start
    for _ in range(50):
        active = signs * (rows @ weights) < 1
        inside = rows[active].T.contiguous()
        curvature = precise(product(inside, inside))
        curvature.diagonal().add_(1 / (2 * cost))
        target = torch.linalg.solve(curvature, precise(inside @ signs[active])).to(rows)
        before = objective(weights)
        weights = min(
            (weights.lerp(target, 0.5**halvings) for halvings in range(8)), key=lambda w: float(objective(w))
        )
        if objective(weights) > before * (1 - 1e-4):
            break
    return weights


class Sse(Method):
    """Alternates an SVM for w with gradient steps on the templates v."""

    state_version = 1
    settings: SseSettings = SseSettings()
    search_space: ClassVar = {"smoothing": Range(0.01, 10, log=True), "svm_cost": Range(0.1, 1000, log=True)}
    presets: ClassVar = {
        "paper": {},
        "fast": {"rounds": 0, "smoothing": 0.1},
        "small": {"rounds": 0, "smoothing": 0.1},
    }

    def fit(self, train: Train) -> None:
        self.seen, self.low = unit(train.classes.semantics), train.features.amin(0).clamp_max(0)
        # Templates are clipped at 0, so features must not go below it.
        features = Scaled(train.features, lambda rows: rows - self.low)
        by_class = train.labels.argsort().split(train.labels.bincount().tolist())
        codes = mixtures(self.seen, self.seen, self.settings.smoothing)
        self.templates = torch.stack([features[rows].mean(0) for rows in by_class])
        weights, rounds = codes.new_zeros(features.shape[1] + 1), self.settings.rounds + 1
        for done in range(rounds):
            with span(done / rounds, (done + 1) / rounds):
                if done:
                    self._move_templates(features, train.labels, codes)
                weights = linear_svm(*self._pairs(features, by_class, codes), self.settings.svm_cost, weights)
                self.weights = weights[:-1]

    def scorer(self, classes: Classes) -> Scorer:
        codes = mixtures(unit(classes.semantics), self.seen, self.settings.smoothing)
        return lambda features: self._scores(features - self.low, codes)

    def state(self) -> State:
        return {"seen": self.seen, "low": self.low, "templates": self.templates, "weights": self.weights}

    def restore(self, state: State) -> None:
        self.seen, self.low = state["seen"], state["low"]
        self.templates, self.weights = state["templates"], state["weights"]

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 held the attributes under the names that version 1 keeps."""
        return stored

    def _blocks(self, rows: Tensor) -> tuple[Tensor, ...]:
        return torch.split(rows[:, None], max(1, _BLOCK // self.templates.numel()))

    def _scores(self, features: Tensor, codes: Tensor) -> Tensor:
        likeness = [(block - self.templates).relu_() @ self.weights for block in self._blocks(features)]
        return product(torch.cat(likeness), codes)

    def _pairs(self, features: Scaled, by_class: tuple[Tensor, ...], codes: Tensor) -> tuple[Tensor, Tensor]:
        """One SVM example for each class's images taken with a class's code: positive if it is their own."""
        count, width = len(codes), self.templates.shape[1]
        keys = torch.rand(count, count, device=self.device).fill_diagonal_(2)
        partners = keys.topk(min(count, _MOST_RIVALS + 1)).indices  # each class's own comes first
        examples = codes.new_ones(*partners.shape, width + 1)  # the last column is for the bias
        for label, rows in enumerate(by_class):
            excess = torch.zeros_like(self.templates)
            for block in self._blocks(features[rows]):
                excess += (block - self.templates).relu_().sum(0)
            examples[label, :, :width] = product(codes[partners[label]], excess.T)
        examples[..., :width] /= examples[..., :width].amax().clamp_min(1e-30)
        signs = codes.new_full(partners.shape, -1)
        signs[:, 0] = 1
        return examples.flatten(0, 1), signs.flatten()

    def _move_templates(self, features: Scaled, labels: Tensor, codes: Tensor) -> None:
        """A gradient step on the scores that have the wrong sign."""
        gradient = torch.zeros_like(self.templates)
        for chunk in torch.arange(len(labels), device=self.device).split(4096):
            scores = self._scores(rows := features[chunk], codes)
            signs = torch.full_like(scores, -1).scatter_(1, labels[chunk, None], 1)
            pull = (signs * (signs * scores < 0)) @ codes
            for block, pulled in zip(self._blocks(rows), self._blocks(pull), strict=True):
                gradient += torch.where(block > self.templates, pulled.mT, 0).sum(0)
        step = self.settings.learning_rate / len(features)
        self.templates = (self.templates - step * gradient * self.weights).relu()
