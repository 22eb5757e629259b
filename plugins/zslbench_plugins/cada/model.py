"""CADA-VAE: align the two VAEs, then classify latents with a softmax trained on sampled ones."""

from dataclasses import dataclass, field
from typing import ClassVar

import torch
from torch import Tensor

from zslbench import Cache, Classes, Method, Samples, Scorer, Train
from zslbench.training import Linear, MinMax, Scaled, fit_softmax, log_probabilities
from zslbench_plugins.cada.alignment import Alignment
from zslbench_plugins.cada.networks import Encoder, Vae
from zslbench_plugins.cada.settings import PRESETS, SEARCH_SPACE, CadaSettings


@dataclass
class Memory:
    """What is kept of a task.

    Its semantic encoder turns any class vector into the paper's unified semantic embedding.
    """

    scale: MinMax
    semantic_encoder: Encoder
    image_latents: Tensor | None  # (seen classes, samples, latent size)
    classifiers: Cache[bytes, Linear] = field(default_factory=Cache)


class CadaVae(Method):
    """One model for one task. Its classifier learns the seen classes from their images' latents."""

    settings: CadaSettings = CadaSettings()
    presets: ClassVar = PRESETS
    search_space: ClassVar = SEARCH_SPACE

    def __init__(self) -> None:
        self.memories: dict[int, Memory] = {}

    def fit(self, train: Train) -> None:
        settings, semantics, scale = self.settings, train.classes.semantics, MinMax(train.features)
        features = Scaled(train.features, scale)
        self.image = self.image_vae(features.shape[1])
        semantic = Vae(
            semantics.shape[1],
            settings.semantic_encoder_width,
            settings.latent_size,
            settings.semantic_decoder_width,
        ).to(self.device)
        self.align(Alignment(self.image, semantic, features, train.labels, semantics, settings))
        # A lifelong encoder moves on, so image latents would go stale: it replays from semantics alone.
        latents = None if self.lifelong else self._image_latents(features, train.labels)
        self.memories[train.classes.task] = Memory(scale, semantic.encoder, latents)

    def image_vae(self, inputs: int) -> Vae:
        """The image VAE that a task starts from."""
        settings = self.settings
        vae = Vae(inputs, settings.image_encoder_width, settings.latent_size, settings.image_decoder_width)
        return vae.to(self.device)

    def align(self, alignment: Alignment) -> None:
        alignment.train()

    def scorer(self, classes: Classes) -> Scorer:
        memory = self.memories[classes.task]
        # The classifier does not depend on the image encoder, so it serves every later stage too.
        key = classes.seen.cpu().numpy().tobytes() + classes.semantics.cpu().numpy().tobytes()
        if key not in memory.classifiers:
            memory.classifiers[key] = self._classifier(memory, classes)
        classifier, encoder = memory.classifiers[key], self.image.encoder
        return lambda rows: log_probabilities(classifier(encoder.mean(encoder.hidden(memory.scale(rows)))))

    def samples(self, train: Train) -> Samples:
        """Images' latents beside those that are replayed from their classes' vectors."""
        memory, labels = self.memories[train.classes.task], train.labels
        replayed = memory.semantic_encoder.forward(train.classes.semantics).rows(labels)
        real = self.image.encoder.forward(memory.scale(train.features)).mean
        return {"real": (real, labels), "generated": (replayed.sample(self.settings.sampling), labels)}

    @torch.no_grad()
    def _image_latents(self, features: Scaled, labels: Tensor) -> Tensor:
        """Sample equally many latents of each class, going round its images in a random order."""
        counts = labels.bincount()
        shuffled = torch.randperm(len(labels), device=self.device)
        by_class = shuffled[labels[shuffled].argsort(stable=True)]
        turns = torch.arange(self.settings.seen_samples, device=self.device) % counts[:, None]
        rows = by_class[(counts.cumsum(0) - counts)[:, None] + turns]
        latents = self.image.encoder.everything(features).rows(rows.flatten()).sample(self.settings.sampling)
        return latents.view(*rows.shape, -1)

    @torch.no_grad()
    def _classifier(self, memory: Memory, classes: Classes) -> Linear:
        """Latent replay: train a softmax on draws from each class's embedding."""
        settings, seen = self.settings, classes.seen
        # With no seen classes to outweigh, the authors draw the smaller number for unseen ones.
        unseen_samples = settings.unseen_samples if seen.any() else settings.seen_samples
        labels = torch.repeat_interleave(torch.where(seen, settings.seen_samples, unseen_samples))
        latents = memory.semantic_encoder.forward(classes.semantics).rows(labels).sample(settings.sampling)
        if memory.image_latents is not None and seen.any():
            latents[seen[labels]] = memory.image_latents.flatten(0, 1)
        return fit_softmax(
            latents,
            labels,
            len(seen),
            epochs=settings.classifier_epochs,
            batch_size=settings.classifier_batch_size,
            learning_rate=settings.classifier_learning_rate,
        )
