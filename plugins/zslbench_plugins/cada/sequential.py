"""The lifelong baselines of Wei et al.: one image VAE for all tasks, and a semantic VAE for each."""

from typing import ClassVar

import torch
from torch import Tensor
from torch.nn import functional

from zslbench import Range
from zslbench_plugins.cada.alignment import Alignment
from zslbench_plugins.cada.model import CadaVae
from zslbench_plugins.cada.networks import Gaussian, Vae
from zslbench_plugins.cada.settings import PRESETS, SEARCH_SPACE, PenaltySettings, SequentialSettings


class Base(CadaVae):
    """Starts the image VAE afresh for each task, and keeps only the last."""

    lifelong = True
    settings: SequentialSettings = SequentialSettings()


class Sft(Base):
    """Sequential fine-tuning: each task goes on from the previous image VAE."""

    def image_vae(self, inputs: int) -> Vae:
        return self.image if self.memories else super().image_vae(inputs)


def _presets(penalty: float) -> dict[str, dict[str, object]]:
    """The paper's coefficient is too small to matter, so the short presets have one chosen on validation."""
    return PRESETS | {name: PRESETS[name] | {"penalty": penalty} for name in ("fast", "small")}


class L2(Sft):
    """Fine-tuning with a penalty on the image encoder's squared distance from its previous weights."""

    settings: PenaltySettings = PenaltySettings()
    presets = _presets(30)
    search_space: ClassVar = SEARCH_SPACE | {"penalty": Range(1e-3, 300, log=True, later_tasks=True)}
    distance: ClassVar = staticmethod(functional.mse_loss)

    def align(self, alignment: Alignment) -> None:
        anchors = {weight: weight.detach().clone() for weight in self.image.encoder.parameters()}

        def penalty(batch: Tensor, latent: Gaussian) -> Tensor:
            distances = [self.distance(weight, anchor, reduction="sum") for weight, anchor in anchors.items()]
            return self.settings.penalty * torch.stack(distances).sum()

        alignment.train(penalty=penalty if self.memories else None)


class L1(L2):
    """The same with the absolute distance."""

    presets = _presets(0.3)
    distance: ClassVar = staticmethod(functional.l1_loss)
