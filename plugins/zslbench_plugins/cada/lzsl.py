"""Lifelong Zero-Shot Learning (Wei et al., 2020): selective retraining and distillation."""

from collections.abc import Mapping
from typing import ClassVar

from zslbench import Range, State, Stored
from zslbench.training import Scaled, held, span
from zslbench_plugins.cada import selection
from zslbench_plugins.cada.alignment import Alignment, Penalty
from zslbench_plugins.cada.networks import Gaussian, distillation
from zslbench_plugins.cada.sequential import Sft
from zslbench_plugins.cada.settings import SEARCH_SPACE, LzslSettings


class Lzsl(Sft):
    """A later task trains twice: with most of the image encoder held, then with its selected weights."""

    settings: LzslSettings = LzslSettings()
    search_space: ClassVar = SEARCH_SPACE | {"distillation": Range(0.1, 10, log=True, later_tasks=True)}
    frozen_share = 0.0

    def align(self, alignment: Alignment) -> None:
        encoder, retraining = self.image.encoder, self.settings.retraining
        if not self.memories:
            alignment.train(after_step=self._sparsify if retraining == "algorithm-1" else None)
            return
        distil = self._distil(alignment.features)
        if retraining == "off":
            alignment.train(penalty=distil)
            return
        with span(0, 0.45):
            if retraining == "authors":
                self._settle(alignment, distil)
                masks = selection.authors_masks(encoder)
            else:
                with held(encoder.mean, encoder.v):
                    alignment.train(penalty=distil, after_step=self._sparsify)
                masks = selection.searched_masks(encoder)
        self.frozen_share = selection.frozen_share(encoder, masks)
        alignment.optimiser.freeze(masks)
        with span(0.45, 1):
            alignment.train(penalty=distil)

    def diagnostics(self) -> Mapping[str, float]:
        return {"frozen_share": self.frozen_share}

    def state(self) -> State:
        return super().state() | {"frozen_share": self.frozen_share}

    def restore(self, state: State) -> None:
        super().restore(state)
        self.frozen_share = state["frozen_share"]

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Version 0 had no frozen share before a second task."""
        stored.state.setdefault("frozen_share", 0.0)
        return super().migrate(stored)

    def _distil(self, features: Scaled) -> Penalty | None:
        """The teacher is the encoder as it stands now, so its outputs are computed once."""
        if not self.settings.distillation:
            return None
        teacher = self.image.encoder.everything(features)
        return lambda batch, latent: self.settings.distillation * distillation(latent, teacher.rows(batch))

    def _settle(self, alignment: Alignment, distil: Penalty | None) -> None:
        """The authors' first phase: of the image encoder, only the v head trains."""
        encoder = self.image.encoder
        hidden = Scaled(alignment.features, encoder.hidden)
        mean = Scaled(hidden, encoder.mean)
        alignment.train(lambda batch: Gaussian(mean[batch], encoder.v(hidden[batch])), distil)

    def _sparsify(self) -> None:
        # Adam moves a weight by about the learning rate, which makes that the natural unit.
        selection.sparsify(self.image.encoder, self.settings.sparsity * self.settings.learning_rate)


class LzslKd(Lzsl):
    """Distillation alone."""

    settings = LzslSettings(retraining="off")


class LzslSr(Lzsl):
    """Selective retraining alone."""

    settings = LzslSettings(distillation=0)
    search_space = SEARCH_SPACE
