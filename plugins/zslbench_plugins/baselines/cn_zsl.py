"""CN-ZSL (Skorokhodov and Elhoseiny, 2021): class-normalised prototypes under a cosine softmax."""

import math
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from zslbench import Classes, Method, Range, Scorer, Settings, State, Stored, Train
from zslbench.training import Adam, Linear, Scaled, layer_state, product, run_epochs, unit


class CnZslSettings(Settings):
    epochs: PositiveInt = 50
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 5e-4
    weight_decay: NonNegativeFloat = 1e-4
    width: PositiveInt = 1024
    logit_scale: PositiveFloat = 25.0
    seen_scale: PositiveFloat = 1.0


class ClassNorm(nn.Module):
    """Centres over the seen classes and, as the authors' code does, divides by the variance itself."""

    mean: Tensor
    variance: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("variance", torch.ones(width))

    def forward(self, classes: Tensor) -> Tensor:
        if not self.training:
            return (classes - self.mean) / (self.variance + 1e-5)
        mean = classes.mean(0)
        centred = classes - mean
        variance = centred.square().sum(0) / max(len(classes) - 1, 1)  # several times faster than var(0)
        self.mean.lerp_(mean.detach(), 0.1)
        self.variance.lerp_(variance.detach(), 0.1)
        return centred / (variance + 1e-5)


def _network(first: Linear, second: Linear, last: Linear) -> nn.Sequential:
    width = second.out_features
    return nn.Sequential(
        first, nn.ReLU(), second, ClassNorm(width), nn.ReLU(), ClassNorm(width), last, nn.ReLU()
    )


class CnZsl(Method):
    """A network maps a class's vector to its prototype, and a row is scored by the cosine."""

    state_version = 1
    settings: CnZslSettings = CnZslSettings()
    search_space: ClassVar = {
        "learning_rate": Range(1e-4, 5e-3, log=True),
        "weight_decay": Range(1e-6, 1e-2, log=True),
        "logit_scale": Range(10, 60, log=True),
        "seen_scale": Range(0.8, 1),
    }
    presets: ClassVar = {
        "paper": {},
        "fast": {"epochs": 20, "width": 512},
        "small": {"epochs": 20, "batch_size": 128, "width": 256, "learning_rate": 2e-3},
    }

    def fit(self, train: Train) -> None:
        settings, width, semantics = self.settings, self.settings.width, train.classes.semantics
        # Prototypes end in a ReLU, so features with negative values are shifted up to 0.
        self.low = train.features.amin(0).clamp_max(0)
        features = Scaled(train.features, lambda rows: unit(rows - self.low))
        last = Linear(width, features.shape[1])
        bound = math.sqrt(3 / last.weight.numel())
        nn.init.uniform_(last.weight, -bound, bound)
        self.network = _network(Linear(semantics.shape[1], width), Linear(width, width), last).to(self.device)
        optimiser = Adam(
            self.network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )

        def step(batch: Tensor, epoch: int) -> None:
            optimiser.learning_rate = settings.learning_rate * (1 if 2 * epoch < settings.epochs else 0.1)
            logits = settings.logit_scale * product(features[batch], self._prototypes(semantics))
            optimiser.minimise(functional.cross_entropy(logits, train.labels[batch]))

        run_epochs(
            step,
            len(features),
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            device=self.device,
            static=True,
        )
        self.network.eval()

    def scorer(self, classes: Classes) -> Scorer:
        scale = torch.where(classes.seen, self.settings.seen_scale, 1.0)[:, None]
        prototypes = scale * self._prototypes(classes.semantics)
        return lambda features: product(unit(features - self.low), prototypes)

    def state(self) -> State:
        return {
            "low": self.low,
            "layers": [layer.state() for layer in self.network if isinstance(layer, Linear)],
            "norms": [{"mean": norm.mean, "variance": norm.variance} for norm in self._norms()],
        }

    def restore(self, state: State) -> None:
        self.low, self.network = state["low"], _network(*map(Linear.from_state, state["layers"])).eval()
        for norm, statistics in zip(self._norms(), state["norms"], strict=True):
            norm.mean, norm.variance = statistics["mean"], statistics["variance"]

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 held the attributes as they were."""
        network = stored.state.pop("network")
        stored.state["layers"] = [layer_state(network, place) for place in ("0", "2", "6")]
        stored.state["norms"] = [layer_state(network, place) for place in ("3", "5")]
        return stored

    def _norms(self) -> list[ClassNorm]:
        return [layer for layer in self.network if isinstance(layer, ClassNorm)]

    def _prototypes(self, semantics: Tensor) -> Tensor:
        return unit(self.network(unit(semantics) * math.sqrt(semantics.shape[1])))
