"""ConSE (Norouzi et al., 2014): an image is the weighted mean of its likeliest seen classes' vectors."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from zslbench import Classes, Method, Range, Scorer, Settings, State, Stored, Train
from zslbench.training import Linear, Scaled, Standard, cosine, fit_softmax, product, unit


class ConseSettings(Settings):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    top: PositiveInt = 10


def combination(logits: Tensor, semantics: Tensor, top: int) -> Tensor:
    """Return for each row the mean of its `top` classes' vectors, weighted by their probabilities."""
    best, which = logits.topk(min(top, logits.shape[1]))
    return product(torch.zeros_like(logits).scatter_(1, which, best.softmax(1)), semantics.T)


class Conse(Method):
    """Scores a class by its cosine with that mean."""

    state_version = 1
    settings: ConseSettings = ConseSettings()
    search_space: ClassVar = {"learning_rate": Range(1e-4, 0.1, log=True), "top": Range(2, 50, log=True)}
    presets: ClassVar = {
        "paper": {},
        "fast": {"epochs": 20, "batch_size": 256, "learning_rate": 1e-2},
        "small": {"epochs": 20, "batch_size": 128, "learning_rate": 1e-2},
    }

    def fit(self, train: Train) -> None:
        self.scale, self.semantics = Standard(train.features), unit(train.classes.semantics)
        self.classifier = fit_softmax(
            Scaled(train.features, self.scale),
            train.labels,
            len(self.semantics),
            epochs=self.settings.epochs,
            batch_size=self.settings.batch_size,
            learning_rate=self.settings.learning_rate,
        )

    def scorer(self, classes: Classes) -> Scorer:
        def score(features: Tensor) -> Tensor:
            logits = self.classifier(self.scale(features))
            return cosine(combination(logits, self.semantics, self.settings.top), classes.semantics)

        return score

    def state(self) -> State:
        return {
            "scale": self.scale.state(),
            "semantics": self.semantics,
            "classifier": self.classifier.state(),
        }

    def restore(self, state: State) -> None:
        self.scale, self.semantics = Standard.from_state(state["scale"]), state["semantics"]
        self.classifier = Linear.from_state(state["classifier"]).requires_grad_(False)

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 held the attributes under the names that version 1 keeps."""
        return stored
