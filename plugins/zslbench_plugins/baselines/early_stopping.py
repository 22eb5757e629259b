"""Gradient methods whose regulariser is the number of epochs, chosen on held-out classes."""

from abc import abstractmethod
from collections.abc import Callable, Mapping

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor

from zslbench import Method, Settings, Train
from zslbench.training import class_folds, run_epochs, span, top1

Step = Callable[[Tensor, int], None]


class StoppingSettings(Settings):
    epochs: PositiveInt = 50
    early_stopping: bool = True
    batch_size: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-3


class EarlyStopping(Method):
    """Trains on four fifths of the classes to find the best epoch, then afresh on all for that long."""

    settings: StoppingSettings

    @abstractmethod
    def start(self, train: Train) -> Step:
        """Set up a new model for `scorer` to use, and return its training step."""

    def fit(self, train: Train) -> None:
        self.epochs = self.settings.epochs
        if self.settings.early_stopping and (fold := next(class_folds(train), None)):
            held, curve = fold.held_part(), list[Tensor]()

            @torch.no_grad()
            def validate() -> None:
                curve.append(top1(self.scorer(held.classes)(held.features), held.labels))

            with span(0, 0.6):
                self._train(*fold.kept_part(), validate)
            # Of equally good epochs the last: a curve at its ceiling says nothing against going on.
            self.epochs -= int(torch.stack(curve).flip(0).argmax())
        with span(0.6 if self.settings.early_stopping else 0, 1):
            self._train(train, torch.arange(len(train.labels), device=self.device), None)

    def diagnostics(self) -> Mapping[str, float]:
        return {"epochs": self.epochs}

    def _train(self, train: Train, rows: Tensor, after_epoch: Callable[[], None] | None) -> None:
        step = self.start(train)
        run_epochs(
            lambda batch, epoch: step(rows[batch], epoch),
            len(rows),
            epochs=self.epochs,
            batch_size=self.settings.batch_size,
            device=self.device,
            after_epoch=after_epoch,
            static=True,
        )
