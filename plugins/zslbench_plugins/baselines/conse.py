"""ConSE (Norouzi et al., 2014): an image is the weighted mean of its likeliest seen classes' vectors."""

from typing import ClassVar

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from zslbench import Classes, Method, Range, Scorer, Settings, Train
from zslbench.training import Scaled, Standard, cosine, fit_softmax, product, unit


class ConseSettings(Settings):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3
    top: PositiveInt = 10


def combination(logits: Tensor, semantics: Tensor, top: int) -> Tensor:
    best, which = logits.topk(min(top, logits.shape[1]))
    return product(torch.zeros_like(logits).scatter_(1, which, best.softmax(1)), semantics.T)


class Conse(Method):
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
