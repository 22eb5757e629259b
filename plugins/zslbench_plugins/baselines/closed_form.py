"""ESZSL, SAE and RRZSL: one linear map W (a, d) between class vectors and features, in closed form.

In the eigenbases of the two Gram matrices, each W is the cross moment divided entry by entry. One
factorisation therefore serves a whole grid of penalties.
"""

import math
from abc import abstractmethod
from collections.abc import Callable, Mapping
from functools import partial, reduce
from itertools import product as every_pair
from typing import ClassVar, Literal, NamedTuple

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from zslbench import Classes, Method, Range, Scorer, Settings, Train
from zslbench.training import (
    Fold,
    Moments,
    Tally,
    class_folds,
    closeness,
    precise,
    product,
    top1,
    unit,
)

Penalties = tuple[float, ...]
Trial = Callable[[Penalties], float]
"""The accuracy on one fold as a function of the penalties."""


class Eigenbasis:
    """Of a Gram matrix. With none, the basis as it is."""

    def __init__(self, gram: Tensor | None, like: Tensor) -> None:
        self.vectors, self.values = None, like.new_ones(())
        if gram is not None:
            values, vectors = torch.linalg.eigh(gram)
            # Directions that hold nothing but rounding error would be amplified by a small penalty.
            real = values > 1e-7 * values.mean()
            self.vectors, self.values = vectors[:, real].to(like), values[real].to(like)

    def into(self, rows: Tensor) -> Tensor:
        return rows if self.vectors is None else product(rows, self.vectors.T)

    def out_of(self, rows: Tensor) -> Tensor:
        return rows if self.vectors is None else product(rows, self.vectors)


class Factors(NamedTuple):
    semantic: Eigenbasis
    feature: Eigenbasis
    cross: Tensor  # the sum of s x' over rows, in those bases


class SearchSettings(Settings):
    folds: int = Field(default=3, ge=2)


class ClosedForm(Method):
    settings: SearchSettings
    names: ClassVar[tuple[str, ...]] = ("penalty",)
    """The settings that are searched for where they are None."""

    needs_gram: ClassVar[bool] = True

    @abstractmethod
    def grams(self, moments: Moments, semantics: Tensor) -> tuple[Tensor, Tensor | None]:
        """The Gram matrices of the class vectors and, if W depends on it, of the features."""

    @abstractmethod
    def magnitudes(self, semantic: float, feature: float) -> Penalties:
        """A typical size of each penalty, from the two matrices' mean eigenvalues."""

    @abstractmethod
    def divisor(self, semantic: Tensor, feature: Tensor, penalties: Penalties) -> Tensor:
        """What divides the cross moment, from eigenvalues (a, 1) and (d,)."""

    @abstractmethod
    def comparison(self, semantics: Tensor, weights: Tensor) -> Scorer:
        """A scorer of scaled rows. Its scores must not change when either space is rotated."""

    def prepare(self, train: Train) -> None:
        """Fit whatever `scaled` and `described` need."""

    def scaled(self, features: Tensor) -> Tensor:
        return features

    def described(self, semantics: Tensor) -> Tensor:
        return semantics

    def fit(self, train: Train) -> None:
        self.prepare(train)
        semantics = self.described(train.classes.semantics)
        fixed = [getattr(self.settings, name) for name in self.names]
        folds = [] if all(fixed) else list(class_folds(train, self.settings.folds))
        groups = [fold.held for fold in folds] or [train.classes.seen]
        tallies = [Tally(len(semantics), self.needs_gram) for _ in groups]
        for features, labels in train.chunks():  # one pass serves the folds and the final fit
            rows = self.scaled(features)
            for tally, group in zip(tallies, groups, strict=True):
                own = group[labels].nonzero().squeeze(1)
                tally.add(rows.index_select(0, own), labels[own])
        parts = [tally.moments() for tally in tallies]
        moments = reduce(Moments.__add__, parts)
        trials = [
            self._trial(fold, moments - part, semantics) for fold, part in zip(folds, parts, strict=False)
        ]
        self.penalties = _best(trials, fixed, self._typical(moments, semantics))
        factors = self._factorise(moments, semantics)
        weights = self._weights(factors, self.penalties)
        self.weights = factors.semantic.out_of(factors.feature.out_of(weights).T).T

    def scorer(self, classes: Classes) -> Scorer:
        compare = self.comparison(self.described(classes.semantics), self.weights)
        return lambda features: compare(self.scaled(features))

    def diagnostics(self) -> Mapping[str, float]:
        return dict(zip(self.names, self.penalties, strict=True))

    def _factorise(self, moments: Moments, semantics: Tensor, rough: bool = False) -> Factors:
        present = semantics * (moments.counts > 0).to(semantics)[:, None]
        grams = self.grams(moments, precise(present))
        left, right = (Eigenbasis(g.float() if rough and g is not None else g, semantics) for g in grams)
        return Factors(left, right, product(left.into(present).T, right.into(moments.sums.to(semantics)).T))

    def _weights(self, factors: Factors, penalties: Penalties) -> Tensor:
        return factors.cross / self.divisor(
            factors.semantic.values[:, None], factors.feature.values, penalties
        )

    def _typical(self, moments: Moments, semantics: Tensor) -> Penalties:
        grams = self.grams(moments, precise(semantics))
        return self.magnitudes(*(1.0 if g is None else float(g.diagonal().mean()) or 1.0 for g in grams))

    def _trial(self, fold: Fold, rest: Moments, semantics: Tensor) -> Trial:
        held = fold.held_part()
        factors = self._factorise(rest, semantics, rough=True)  # float32 is enough to compare penalties
        features, truth = factors.feature.into(self.scaled(held.features)), held.labels
        candidates = factors.semantic.into(semantics[fold.held])
        return lambda penalties: float(
            top1(self.comparison(candidates, self._weights(factors, penalties))(features), truth)
        )


def _best(trials: list[Trial], fixed: list[float | None], typical: Penalties) -> Penalties:
    """The best on held-out classes of nine powers of ten around each typical size, then of half powers."""
    best = tuple(10.0 ** round(math.log10(size)) for size in typical)
    for steps in ((0, 1, -1, 2, -2, 3, -3, 4, -4), (0, 0.5, -0.5)):  # a tie goes to the nearest
        axes = [[at * 10**step for step in steps] for at in best]
        grid = every_pair(*([given] if given else axis for given, axis in zip(fixed, axes, strict=True)))
        best = max(grid, key=lambda penalties: sum(trial(penalties) for trial in trials))
    return best


def _by_row(moments: Moments, semantics: Tensor) -> Tensor:
    """T T', where T repeats a class's vector for each of its rows."""
    return semantics.T @ (moments.counts[:, None] * semantics)


class EszslSettings(SearchSettings):
    feature_penalty: PositiveFloat | None = None
    semantic_penalty: PositiveFloat | None = None


class Eszsl(ClosedForm):
    """Romera-Paredes and Torr, 2015: W = (SS' + q I)^-1 S Y' X' (XX' + p I)^-1, with the score s'Wx."""

    settings: EszslSettings = EszslSettings()
    names = ("feature_penalty", "semantic_penalty")
    search_space: ClassVar = {
        "feature_penalty": Range(1e-2, 1e6, log=True),
        "semantic_penalty": Range(1e-4, 1e3, log=True),
    }

    def grams(self, moments: Moments, semantics: Tensor) -> tuple[Tensor, Tensor]:
        return semantics.T @ semantics, moments.gram

    def magnitudes(self, semantic: float, feature: float) -> Penalties:
        return feature, semantic

    def divisor(self, semantic: Tensor, feature: Tensor, penalties: Penalties) -> Tensor:
        return (feature + penalties[0]) * (semantic + penalties[1])

    def comparison(self, semantics: Tensor, weights: Tensor) -> Scorer:
        return partial(product, weight=product(semantics, weights.T))


class PenaltySettings(SearchSettings):
    penalty: PositiveFloat | None = None


class SaeSettings(PenaltySettings):
    space: Literal["feature", "semantic"] = "feature"


class Sae(ClosedForm):
    """Kodirov et al., 2017: TT'W + lambda W XX' = (1 + lambda) TX', then the cosine in either space."""

    settings: SaeSettings = SaeSettings()
    search_space: ClassVar = {"penalty": Range(1e-3, 1e3, log=True), "space": ("feature", "semantic")}

    def scaled(self, features: Tensor) -> Tensor:
        return unit(features)

    def described(self, semantics: Tensor) -> Tensor:
        return unit(semantics)

    def grams(self, moments: Moments, semantics: Tensor) -> tuple[Tensor, Tensor]:
        return _by_row(moments, semantics), moments.gram

    def magnitudes(self, semantic: float, feature: float) -> Penalties:
        return (semantic / feature,)

    def divisor(self, semantic: Tensor, feature: Tensor, penalties: Penalties) -> Tensor:
        return (semantic + penalties[0] * feature) / (1 + penalties[0])

    def comparison(self, semantics: Tensor, weights: Tensor) -> Scorer:
        if self.settings.space == "semantic":
            return lambda rows: product(unit(product(rows, weights)), semantics)
        return partial(product, weight=unit(product(semantics, weights.T)))  # the rows have length 1


class Rrzsl(ClosedForm):
    """Shigeto et al., 2015: W = (TT' + lambda I)^-1 TX' on centred data, then the nearest prototype."""

    settings: PenaltySettings = PenaltySettings()
    search_space: ClassVar = {"penalty": Range(1e-3, 1e4, log=True)}
    needs_gram = False

    def prepare(self, train: Train) -> None:
        shares = train.labels.bincount() / len(train.labels)
        self.feature_mean = torch.stack([rows.sum(0) for rows, _ in train.chunks()]).sum(0) / len(
            train.labels
        )
        self.semantic_mean = shares @ train.classes.semantics

    def scaled(self, features: Tensor) -> Tensor:
        return features - self.feature_mean

    def described(self, semantics: Tensor) -> Tensor:
        return semantics - self.semantic_mean

    def grams(self, moments: Moments, semantics: Tensor) -> tuple[Tensor, None]:
        return _by_row(moments, semantics), None

    def magnitudes(self, semantic: float, feature: float) -> Penalties:
        return (semantic,)

    def divisor(self, semantic: Tensor, feature: Tensor, penalties: Penalties) -> Tensor:
        return semantic + penalties[0]

    def comparison(self, semantics: Tensor, weights: Tensor) -> Scorer:
        return partial(closeness, prototypes=product(semantics, weights.T))
