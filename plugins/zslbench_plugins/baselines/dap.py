"""Direct attribute prediction (Lampert et al., 2009): a classifier for each attribute, and their product."""

from collections.abc import Iterator, Mapping
from typing import ClassVar, Literal, NamedTuple, Self

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from zslbench import Classes, Method, Range, Scorer, Settings, State, Train
from zslbench.training import (
    Adam,
    Fold,
    Standard,
    at_most,
    class_folds,
    log_probabilities,
    precise,
    product,
    run_epochs,
    span,
    top1,
)

_AXES = 64  # naive Bayes works in the span of this many principal axes
_ROWS_FOR_AXES = 10_000
_VARIANCE_FLOOR = 1e-9  # of the scaled rows' total variance, which is 1


class DapSettings(Settings):
    classifier: Literal["auto", "logistic", "naive-bayes"] = "auto"
    held_classes: PositiveInt = 48  # "auto" draws folds until so many classes have been held out
    components: PositiveInt = 20  # of naive Bayes's supervised PCA, for each attribute
    epochs: PositiveInt = 20  # this and the rest are logistic regression's
    batch_size: PositiveInt = 256
    learning_rate: PositiveFloat = 0.1
    weight_decay: NonNegativeFloat = 1e-6


class Presence(NamedTuple):
    """Reads class vectors of any kind as the probability that a class has each attribute.

    Attributes:
        binary: Whether the seen classes' vectors say only yes or no.
        mean: (a,), of the seen classes' vectors.
        spread: (a,), their standard deviation.
        useful: (a,) bool, the attributes on which the seen classes differ. No other can be learned.
    """

    binary: bool
    mean: Tensor
    spread: Tensor
    useful: Tensor

    @classmethod
    def of(cls, semantics: Tensor) -> Self:
        """Return the reading that suits the seen classes' vectors (C, a)."""
        binary = _is_binary(semantics)
        values = semantics > 0 if binary else semantics
        return cls(binary, semantics.mean(0), semantics.std(0, correction=0), (values != values[0]).any(0))

    def __call__(self, semantics: Tensor) -> Tensor:
        """Return the probabilities (C, useful attributes) of some classes' vectors (C, a)."""
        if self.binary:
            largest = semantics.abs().amax(1, keepdim=True)
            return (semantics / largest.where(largest > 0, 1)).clamp_min(0)[:, self.useful]
        chances: Tensor = torch.special.ndtr(((semantics - self.mean) / self.spread)[:, self.useful])
        return chances


def _is_binary(semantics: Tensor) -> bool:
    """Whether these are vectors of 0 and 1, or of -1 and 1, perhaps each scaled to one length."""
    sizes, lengths = semantics.abs(), semantics.norm(dim=1)
    largest = sizes.amax(1, keepdim=True)
    one_size_each = (sizes.isclose(largest) | (sizes == 0)).all()
    three_values = (semantics < 0).any() & (semantics == 0).any()
    alike = largest.isclose(largest.max()).flatten() | (lengths == 0)
    normalised = lengths.isclose(lengths.max(), rtol=1e-3) | (lengths == 0)
    return bool(one_size_each & ~three_values & (alike.all() | normalised.all()))


class Evidence(NamedTuple):
    """Every attribute's log likelihood ratio, of present to absent, as a polynomial in a row.

    Attributes:
        weight: (a, terms).
        bias: (a,).
        axes: With None the terms are the row's own values. Otherwise they are its coordinates along these
            axes (k, d), followed by the coordinates' k x k products.
    """

    weight: Tensor
    bias: Tensor
    axes: Tensor | None = None

    def __call__(self, rows: Tensor) -> Tensor:
        """Return the log ratios (m, a) of scaled rows (m, d)."""
        if self.axes is None:
            return product(rows, self.weight, self.bias)
        along = precise(product(rows, self.axes))
        terms = torch.cat([along, (along[:, :, None] * along[:, None]).flatten(1)], dim=1)
        return functional.linear(terms, self.weight, self.bias).to(rows)


def fit_logistic(train: Train, scale: Standard, present: Tensor, settings: DapSettings) -> Evidence:
    """Fit a logistic regression for each attribute, and take the attribute's prior odds out of it.

    Args:
        train: The task. Rows with the label -1 are left out.
        scale: Scales its rows.
        present: (C, a), the probability that each class has each attribute.
        settings: Of the optimiser.
    """
    numbers = (train.labels >= 0).nonzero().squeeze(1)
    counts = train.labels[numbers].bincount(minlength=len(present)).float()
    prior = (counts @ present / len(numbers)).logit(1e-6)
    weight, bias = parameters = prior.new_zeros(len(prior), train.features.shape[1]), prior.clone()
    optimiser = Adam(parameters, settings.learning_rate, weight_decay=settings.weight_decay)

    def step(batch: Tensor, epoch: int) -> None:
        rows = scale(train.features[numbers[batch]])
        error = (product(rows, weight, bias).sigmoid() - present[train.labels[numbers[batch]]]) / len(batch)
        optimiser.apply(parameters, (product(error.T, rows.T), error.sum(0)))

    run_epochs(step, len(numbers), epochs=settings.epochs, batch_size=settings.batch_size, device=bias.device)
    return Evidence(weight, bias - prior)


class Projected(NamedTuple):
    """Each class's sums along the leading principal axes, in float64.

    Attributes:
        axes: (k, d).
        counts: (C,), of rows.
        sums: (C, k), of their coordinates.
        squares: (C, k, k), of the coordinates' products.
    """

    axes: Tensor
    counts: Tensor
    sums: Tensor
    squares: Tensor

    @classmethod
    def of(cls, train: Train, scale: Standard) -> Self:
        """Return the sums of a task's scaled rows."""
        numbers = at_most(_ROWS_FOR_AXES, torch.arange(len(train.labels), device=train.labels.device))
        sample = scale(train.read(numbers))
        axes = torch.svd_lowrank(sample, min(_AXES, *sample.shape))[2].T.contiguous()
        along = precise(torch.cat([product(scale(rows), axes) for rows, _ in train.chunks()]))
        counts = train.labels.bincount(minlength=len(train.classes.semantics))
        by_class = along[train.labels.argsort().to(along.device)].split(counts.tolist())
        sums = torch.stack([rows.sum(0) for rows in by_class])
        return cls(axes, precise(counts), sums, torch.stack([rows.T @ rows for rows in by_class]))

    def only(self, chosen: Tensor) -> Self:
        """Return the sums of some classes, chosen by flags (C,)."""
        chosen = chosen.to(self.counts.device)
        return type(self)(self.axes, self.counts[chosen], self.sums[chosen], self.squares[chosen])

    def gaussians(self, weights: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mean (a, k) and covariance (a, k, k) under each weighting (a, C) of the classes' rows."""
        weights = weights / (weights @ self.counts)[:, None]
        mean, second = weights @ self.sums, torch.tensordot(weights, self.squares, dims=1)
        return mean, second - mean[:, :, None] * mean[:, None]


def fit_naive_bayes(sums: Projected, present: Tensor, components: int) -> Evidence:
    """Fit Gaussian naive Bayes for each attribute, on all the attributes' supervised principal components.

    An attribute's first component joins the means of the rows with and without it. The others are the
    principal axes at right angles to that. All attributes repeat nearly the same axes, so the log ratios are
    divided by the number of attributes.

    Args:
        sums: Of the classes.
        present: (C, a), the probability that each class has each attribute.
        components: How many each attribute contributes.
    """
    weights, width = precise(present).T, len(sums.axes)
    having, lacking = sums.gaussians(weights), sums.gaussians(1 - weights)
    _, overall = sums.gaussians(torch.ones_like(sums.counts)[None])
    first = functional.normalize(having[0] - lacking[0])[:, :, None]
    across = torch.eye(width).to(first) - first * first.mT
    others = torch.linalg.eigh(across @ overall @ across).eigenvectors.flip(2)
    directions = torch.cat([first, others], dim=2)[:, :, : min(components, width)].mT.flatten(0, 1)
    outer = (directions[:, :, None] * directions[:, None]).flatten(1)

    def log_density(mean: Tensor, covariance: Tensor) -> tuple[Tensor, Tensor]:
        centre = mean @ directions.T
        variance = (covariance.flatten(1) @ outer.T).clamp_min(0) + _VARIANCE_FLOOR
        weight = torch.cat([(centre / variance) @ directions, (-0.5 / variance) @ outer], dim=1)
        return weight, -0.5 * (centre.square() / variance + variance.log()).sum(1)

    (weight, bias), (rival_weight, rival_bias) = log_density(*having), log_density(*lacking)
    return Evidence((weight - rival_weight) / len(weights), (bias - rival_bias) / len(weights), sums.axes)


def class_scores(evidence: Tensor, present: Tensor) -> Tensor:
    """Return the log likelihood (m, C) of each class, up to a constant for each row.

    With binary attributes this is the paper's product. Otherwise it is minus the Kullback-Leibler divergence
    between the class's probabilities and the row's.

    Args:
        evidence: (m, a), each attribute's log likelihood ratio.
        present: (C, a), the probability that each class has each attribute.
    """
    entropy = (torch.special.entr(present) + torch.special.entr(1 - present)).sum(1)
    return product(evidence, present, entropy)


class Dap(Method):
    """Predicts each attribute from the features, and prefers the class whose attributes fit best."""

    state_version = 1
    settings: DapSettings = DapSettings()
    search_space: ClassVar = {
        "classifier": ["auto", "logistic", "naive-bayes"],
        "components": Range(2, _AXES, log=True),
        "learning_rate": Range(1e-3, 1, log=True),
        "weight_decay": Range(1e-8, 1e-2, log=True),
    }
    presets: ClassVar = {"paper": {}, "fast": {}, "small": {"held_classes": 10}}

    def fit(self, train: Train) -> None:
        self._scale = Standard(train.features)
        choice = self.settings.classifier
        with span(0, 0.1):
            sums = None if choice == "logistic" else Projected.of(train, self._scale)
        with span(0.1, 0.7):
            if sums and choice == "auto" and not self._naive_bayes_validates_better(train, sums):
                sums = None
        with span(0.7, 1):
            self._presence, self._evidence = self._learn(train, sums)

    def scorer(self, classes: Classes) -> Scorer:
        present = self._presence(classes.semantics)
        return lambda features: log_probabilities(
            class_scores(self._evidence(self._scale(features)), present)
        )

    def diagnostics(self) -> Mapping[str, float]:
        return {
            "naive_bayes": float(self._evidence.axes is not None),
            "binary": float(self._presence.binary),
            "attributes": float(self._presence.useful.sum()),
        }

    def state(self) -> State:
        return {
            "scale": self._scale.state(),
            "presence": self._presence._asdict(),
            "evidence": self._evidence._asdict(),
        }

    def restore(self, state: State) -> None:
        self._scale = Standard.from_state(state["scale"])
        self._presence, self._evidence = Presence(**state["presence"]), Evidence(**state["evidence"])

    def _learn(self, train: Train, sums: Projected | None) -> tuple[Presence, Evidence]:
        """Fit naive Bayes if its sums are given, and otherwise logistic regression."""
        presence = Presence.of(train.classes.semantics)
        present = presence(train.classes.semantics)
        if sums:
            return presence, fit_naive_bayes(sums, present, self.settings.components)
        return presence, fit_logistic(train, self._scale, present, self.settings)

    def _naive_bayes_validates_better(self, train: Train, sums: Projected) -> bool:
        lead, folds = 0.0, list(_folds(train, self.settings.held_classes))
        for number, fold in enumerate(folds):
            (kept, _), held = fold.kept_part(), fold.held_part()
            with span(number / len(folds), (number + 1) / len(folds)):
                lead += self._accuracy(*self._learn(kept, sums.only(~fold.held)), held)
                lead -= self._accuracy(*self._learn(kept, None), held)
        return lead > 0

    def _accuracy(self, presence: Presence, evidence: Evidence, held: Train) -> float:
        scores = class_scores(evidence(self._scale(held.features)), presence(held.classes.semantics))
        return float(top1(scores, held.labels))


def _folds(train: Train, held_classes: int) -> Iterator[Fold]:
    """Yield folds until so many classes have been held out. A few classes are divided again and again."""
    while folds := list(class_folds(train, 4)):
        for fold in folds:
            yield fold
            held_classes -= int(fold.held.sum())
            if held_classes <= 0:
                return
