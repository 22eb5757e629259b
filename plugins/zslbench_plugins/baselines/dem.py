"""DEM (Zhang et al., 2017): regress features from class vectors, then take the nearest prototype."""

import math
from typing import ClassVar

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from zslbench import Classes, Range, Scorer, State, Stored, Train
from zslbench.training import Adam, Linear, Scaled, closeness, layer_state, unit
from zslbench_plugins.baselines.early_stopping import EarlyStopping, Step, StoppingSettings


class DemSettings(StoppingSettings):
    learning_rate: PositiveFloat = 1e-4
    width: PositiveInt = 1600
    weight_decay: NonNegativeFloat = 1e-4


class Dem(EarlyStopping):
    """A network of two layers maps a class's vector to its prototype among the features."""

    state_version = 1
    settings: DemSettings = DemSettings()
    search_space: ClassVar = {
        "learning_rate": Range(5e-5, 5e-3, log=True),
        "weight_decay": Range(1e-6, 1e-2, log=True),
    }
    presets: ClassVar = {
        "paper": {},
        "fast": {"epochs": 30, "batch_size": 256, "learning_rate": 1e-3, "width": 800},
        "small": {"epochs": 30, "batch_size": 128, "learning_rate": 2e-3, "width": 256},
    }

    def start(self, train: Train) -> Step:
        settings, semantics = self.settings, _described(train.classes)
        # The last ReLU cannot reach below 0, so features are shifted up to it and brought to one size.
        self.low = train.features.amin(0).clamp_max(0)
        variance, mean = torch.var_mean(train.features, dim=0, correction=0)
        self.size = (variance + (mean - self.low).square()).mean().sqrt().clamp_min(1e-30)
        features = Scaled(train.features, self._image)
        last = Linear(settings.width, features.shape[1])
        self.network = _network(Linear(semantics.shape[1], settings.width), last).to(self.device)
        last.bias.data.copy_(self._image(mean))  # so that few outputs start, and stay, below the ReLU
        optimiser = Adam(
            self.network.parameters(), settings.learning_rate, weight_decay=settings.weight_decay
        )

        def step(batch: Tensor, epoch: int) -> None:
            labels, few = train.labels[batch], len(semantics) < len(batch)
            predicted = (
                functional.embedding(labels, self.network(semantics))
                if few
                else self.network(semantics[labels])
            )
            optimiser.minimise(functional.mse_loss(predicted, features[batch]))

        return step

    def scorer(self, classes: Classes) -> Scorer:
        prototypes = self.network(_described(classes))
        return lambda features: closeness(self._image(features), prototypes)

    def state(self) -> State:
        layers = [layer.state() for layer in self.network if isinstance(layer, Linear)]
        return {"low": self.low, "size": self.size, "layers": layers, "epochs": self.epochs}

    def restore(self, state: State) -> None:
        self.low, self.size, self.epochs = state["low"], state["size"], state["epochs"]
        self.network = _network(*map(Linear.from_state, state["layers"]))

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 held the attributes as they were."""
        network = stored.state.pop("network")
        stored.state["layers"] = [layer_state(network, place) for place in ("0", "2")]
        return stored

    def _image(self, features: Tensor) -> Tensor:
        return (features - self.low) / self.size


def _network(hidden: Linear, output: Linear) -> nn.Sequential:
    return nn.Sequential(hidden, nn.ReLU(), output, nn.ReLU())


def _described(classes: Classes) -> Tensor:
    return unit(classes.semantics) * math.sqrt(classes.semantics.shape[1])
