"""f-CLSWGAN (Xian et al., 2018): generate features of unseen classes, then train a softmax."""

from typing import ClassVar, Self

import torch
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn
from torch.nn import functional

from zslbench import Classes, Method, Range, Samples, Scorer, Settings, State, Stored, Train
from zslbench.training import (
    Adam,
    Average,
    Linear,
    MinMax,
    Scaled,
    Standard,
    at_most,
    fit_softmax,
    held,
    layer_state,
    log_probabilities,
    product,
    run_epochs,
    span,
    unit,
)

_LEAK = 0.2
_MOST_REAL_ROWS = 50_000


class FClsWganSettings(Settings):
    epochs: PositiveInt = 56
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-4
    mixed_precision: bool = False
    width: PositiveInt = 4096
    centred_length: PositiveFloat | None = None
    averaging: float = Field(default=1.0, gt=0, le=1)  # the latest step's share in the generator that is kept
    critic_steps: PositiveInt = 5
    gradient_penalty: NonNegativeFloat = 10.0
    classification_weight: NonNegativeFloat = 0.01
    seen_samples: NonNegativeInt = 0  # with none, the softmax learns the seen classes from real features
    unseen_samples: PositiveInt = 300
    classifier_epochs: PositiveInt = 25
    classifier_batch_size: PositiveInt = 300
    classifier_learning_rate: PositiveFloat = 1e-3


# A briefly trained generator's samples are easy to tell from real ones, and a softmax given both
# learns just that. The short presets therefore generate the seen classes too.
_SHORT = {"learning_rate": 3e-3, "width": 256, "critic_steps": 2, "centred_length": 3, "seen_samples": 50}
_SHORT |= {
    "classifier_epochs": 10,
    "classifier_learning_rate": 3e-3,
    "averaging": 0.01,
    "mixed_precision": True,
}


def _layer(inputs: int, outputs: int) -> Linear:
    layer = Linear(inputs, outputs)
    nn.init.normal_(layer.weight, std=0.02)
    nn.init.zeros_(layer.bias)
    return layer


class Generator(nn.Module):
    """From class vectors, with as much noise beside them, to features."""

    def __init__(self, attributes: int, width: int, outputs: int) -> None:
        super().__init__()
        self.hidden, self.output = _layer(2 * attributes, width), _layer(width, outputs)

    def forward(self, semantics: Tensor) -> Tensor:
        hidden = self.hidden(torch.cat([torch.randn_like(semantics), semantics], dim=1))
        return self.output.forward(functional.leaky_relu(hidden, _LEAK)).relu()

    def state(self) -> State:
        """Return the two layers' weights."""
        return {"hidden": self.hidden.state(), "output": self.output.state()}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """Return the generator that gave `state`."""
        generator = cls(1, 1, 1)
        generator.hidden, generator.output = (Linear.from_state(state[name]) for name in ("hidden", "output"))
        return generator


class Critic(nn.Module):
    """One hidden layer on [feature, class vector], with its weights held as the two blocks."""

    def __init__(self, inputs: int, attributes: int, width: int) -> None:
        super().__init__()
        self.image, self.output = _layer(inputs, width), _layer(width, 1)
        self.semantic = nn.Parameter(0.02 * torch.randn(width, attributes))

    def forward(self, features: Tensor, semantics: Tensor) -> Tensor:
        return self._value(self.image(features) + product(semantics, self.semantic))

    def loss(self, real: Tensor, fake: Tensor, semantics: Tensor, penalty: float) -> Tensor:
        """The Wasserstein loss with its gradient penalty at a random point between each pair.

        The first layer is linear, so that point's activations are the same mix of the pair's. Its
        gradient is then one product, and no second backward pass is needed.
        """
        inner = self.image(torch.cat([real, fake])).view(2, len(real), -1) + product(semantics, self.semantic)
        on_real, on_fake = self._value(inner)
        between = inner[0].detach().lerp(inner[1].detach(), torch.rand_like(real[:, :1]))
        gradient = product(torch.where(between > 0, 1.0, _LEAK) * self.output.weight, self.image.weight.T)
        excess: Tensor = torch.linalg.vector_norm(gradient, dim=1) - 1
        loss: Tensor = on_fake.mean() - on_real.mean() + penalty * excess.square().mean()
        return loss

    def _value(self, inner: Tensor) -> Tensor:
        return self.output.forward(functional.leaky_relu(inner, _LEAK))


class FClsWgan(Method):
    """`fit` trains the GAN, and `scorer` a softmax for the classes that it is asked about."""

    state_version = 1
    settings: FClsWganSettings = FClsWganSettings()
    search_space: ClassVar = {
        "learning_rate": Range(5e-5, 5e-3, log=True),
        "classification_weight": Range(1e-3, 1, log=True),
        "unseen_samples": Range(50, 600, log=True),
        "classifier_learning_rate": Range(3e-4, 1e-2, log=True),
    }
    presets: ClassVar = {
        "paper": {},
        "fast": _SHORT | {"epochs": 30, "batch_size": 128, "unseen_samples": 150},
        "small": _SHORT | {"epochs": 30, "batch_size": 64, "unseen_samples": 100, "width": 128},
    }

    def fit(self, train: Train) -> None:
        self.scale, self.centre = MinMax(train.features), Standard(unit(train.classes.semantics))
        settings, semantics = self.settings, self._described(train.classes)
        features, labels = Scaled(train.features, self.scale), train.labels
        self.real = None
        if not settings.seen_samples:  # kept for the final softmax
            kept = at_most(_MOST_REAL_ROWS, torch.arange(len(labels), device=self.device))
            self.real = features[kept], labels[kept]
        with span(0, 0.05):
            judge = self._softmax(features, labels, len(semantics))
        generator = Generator(semantics.shape[1], settings.width, features.shape[1]).to(self.device)
        average = Average(generator, settings.averaging)
        self.generator = average.network
        critic = Critic(features.shape[1], semantics.shape[1], settings.width).to(self.device)
        for_generator, for_critic = (
            Adam(network.parameters(), settings.learning_rate, betas=(0.5, 0.999))
            for network in (generator, critic)
        )

        def step(batch: Tensor, epoch: int) -> None:
            rows = torch.randint(len(features), (settings.critic_steps * len(batch),), device=self.device)
            described = semantics[labels[rows]]
            with torch.no_grad():  # one pass serves all the critic's steps
                fakes = generator(described)
            batches = (values.split(len(batch)) for values in (features[rows], fakes, described))
            for real, fake, condition in zip(*batches, strict=True):
                for_critic.minimise(critic.loss(real, fake, condition, settings.gradient_penalty))
            condition = semantics[labels[batch]]
            fake = generator(condition)
            misjudged = functional.cross_entropy(judge(fake), labels[batch])
            with held(critic):
                for_generator.minimise(
                    settings.classification_weight * misjudged - critic(fake, condition).mean()
                )
            average.update()

        with span(0.05, 1):
            run_epochs(
                step,
                len(features),
                epochs=settings.epochs,
                batch_size=settings.batch_size,
                device=self.device,
                static=True,
                mixed_precision=settings.mixed_precision,
            )

    @torch.no_grad()
    def scorer(self, classes: Classes) -> Scorer:
        counts = torch.where(classes.seen, self.settings.seen_samples, self.settings.unseen_samples)
        labels, semantics = torch.repeat_interleave(counts), self._described(classes)
        features = torch.cat([self.generator(semantics[part]) for part in labels.split(2048)])
        if self.real and classes.seen.any():
            features, labels = torch.cat([self.real[0], features]), torch.cat([self.real[1], labels])
        classifier = self._softmax(features, labels, len(classes.seen))
        return lambda features: log_probabilities(classifier(self.scale(features)))

    def samples(self, train: Train) -> Samples:
        generated = self.generator(self._described(train.classes)[train.labels])
        return {"real": (self.scale(train.features), train.labels), "generated": (generated, train.labels)}

    def state(self) -> State:
        return {
            "feature_scale": self.scale.state(),
            "semantic_scale": self.centre.state(),
            "generator": self.generator.state(),
            "real": self.real,
        }

    def restore(self, state: State) -> None:
        self.scale = MinMax.from_state(state["feature_scale"])
        self.centre = Standard.from_state(state["semantic_scale"])
        # An average of weights is frozen; at a rate of 1 it is the trained network itself.
        self.generator = Generator.from_state(state["generator"]).requires_grad_(self.settings.averaging == 1)
        self.real = state["real"]

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 held the attributes as they were."""
        state = stored.state
        state["feature_scale"], state["semantic_scale"] = state.pop("scale"), state.pop("centre")
        state["generator"] = {name: layer_state(state["generator"], name) for name in ("hidden", "output")}
        return stored

    def _described(self, classes: Classes) -> Tensor:
        length, semantics = self.settings.centred_length, unit(classes.semantics)
        return length * self.centre(semantics) if length else semantics

    def _softmax(self, features: Tensor | Scaled, labels: Tensor, classes: int) -> Linear:
        settings = self.settings
        return fit_softmax(
            features,
            labels,
            classes,
            epochs=settings.classifier_epochs,
            batch_size=settings.classifier_batch_size,
            learning_rate=settings.classifier_learning_rate,
        )
