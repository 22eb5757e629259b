"""Training an image VAE and a semantic VAE into one latent space: equations 1 to 5 of Wei et al."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from zslbench.training import Adam, Scaled, ramp, run_epochs, together
from zslbench_plugins.cada.networks import Gaussian, Vae
from zslbench_plugins.cada.settings import CadaSettings

Encode = Callable[[Tensor], Gaussian]
"""Row numbers to those images' latent distributions."""

Penalty = Callable[[Tensor, Gaussian], Tensor]
"""Row numbers and those images' latent distributions to an extra loss."""


class Weights(NamedTuple):
    kl: float
    cross: float
    alignment: float


def warmed_up(settings: CadaSettings, epoch: int) -> Weights:
    """The authors' schedule for 100 epochs, stretched to any number."""
    percent = 100 * epoch / settings.epochs
    return Weights(
        settings.kl_weight * ramp(percent, 0, 93),
        settings.cross_weight * ramp(percent, 21, 75),
        settings.alignment_weight * ramp(percent, 6, 22),
    )


def kl_divergence(latent: Gaussian) -> Tensor:
    """From the standard normal, summed over rows."""
    return (latent.mean.square() + latent.v.expm1() - latent.v).sum() / 2


def wasserstein(a: Gaussian, b: Gaussian) -> Tensor:
    """Summed over rows. A norm, unlike a root of squares, has a finite gradient where the two agree."""
    gap = torch.cat([a.mean - b.mean, (a.v / 2).exp() - (b.v / 2).exp()], dim=1)
    distances: Tensor = torch.linalg.vector_norm(gap, dim=1)
    return distances.sum()


def reconstruction(decoder: nn.Module, target: Tensor, direct: Tensor, other: Tensor, cross: float) -> Tensor:
    """The L1 error from a modality's own latents plus `cross` times that from the other's, in one pass."""
    latents = [direct, other] if cross else [direct]
    decoded: Tensor = decoder(torch.cat(latents)).view(len(latents), *target.shape)
    errors = (decoded - target).abs().sum((1, 2))
    return errors[0] + cross * errors[1] if cross else errors[0]


class Alignment:
    """The two VAEs of one task, with its scaled rows and one optimiser for all its phases."""

    def __init__(
        self,
        image: Vae,
        semantic: Vae,
        features: Scaled,
        labels: Tensor,
        semantics: Tensor,
        settings: CadaSettings,
        anchor: Callable[[int], Tensor] | None = None,
    ) -> None:
        """Set up a task. `anchor` gives, for a batch of so many rows, a loss that every phase adds."""
        self.anchor = anchor
        self.image, self.semantic, self.settings = image, semantic, settings
        self.features, self.labels, self.semantics = features, labels, semantics
        parameters = [*image.parameters(), *semantic.parameters()]
        self.optimiser = Adam(parameters, settings.learning_rate, amsgrad=True)

    def loss(self, batch: Tensor, weights: Weights, encode: Encode | None, penalty: Penalty | None) -> Tensor:
        (features, image), (semantics, semantic) = together(
            lambda: self._images(batch, encode), lambda: self._classes(batch)
        )
        both = Gaussian(torch.cat([image.mean, semantic.mean]), torch.cat([image.v, semantic.v]))
        from_image, from_semantic = both.sample(self.settings.sampling).chunk(2)

        def rest() -> Tensor:
            loss = (
                reconstruction(self.semantic.decoder, semantics, from_semantic, from_image, weights.cross)
                + weights.kl * kl_divergence(both)
                + weights.alignment * wasserstein(image, semantic)
            )
            if self.anchor:
                loss = loss + self.anchor(len(batch))
            return loss + penalty(batch, image) if penalty else loss

        return torch.add(
            *together(
                lambda: reconstruction(
                    self.image.decoder, features, from_image, from_semantic, weights.cross
                ),
                rest,
            )
        )

    def _images(self, batch: Tensor, encode: Encode | None) -> tuple[Tensor, Gaussian]:
        features = self.features[batch]
        return features, encode(batch) if encode else self.image.encoder.forward(features)

    def _classes(self, batch: Tensor) -> tuple[Tensor, Gaussian]:
        labels, encoder = self.labels.index_select(0, batch), self.semantic.encoder
        semantics = self.semantics.index_select(0, labels)
        few = len(self.semantics) < len(batch)  # then each class is encoded once
        return semantics, encoder.forward(self.semantics).rows(labels) if few else encoder.forward(semantics)

    def train(
        self,
        encode: Encode | None = None,
        penalty: Penalty | None = None,
        after_step: Callable[[], None] | None = None,
    ) -> None:
        """One phase, with the warm-ups from their start. `encode` stands in for the image encoder."""
        settings = self.settings

        def step(batch: Tensor, epoch: int) -> None:
            self.optimiser.minimise(self.loss(batch, warmed_up(settings, epoch), encode, penalty))
            if after_step:
                after_step()

        rows, device = len(self.features), self.features.device
        run_epochs(
            step,
            rows,
            epochs=settings.epochs,
            batch_size=settings.batch_size,
            device=device,
            static=True,
            mixed_precision=settings.mixed_precision,
        )
