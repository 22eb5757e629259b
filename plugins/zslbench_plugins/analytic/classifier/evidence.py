"""The clues about a list of classes, from the statistics of their space."""

from collections.abc import Callable, Mapping

import torch
from torch import Tensor

from zslbench.training import cosine, product, unit
from zslbench_plugins.analytic.classifier.clues import Clue, Side, Views, logarithm
from zslbench_plugins.analytic.classifier.geometry import Geometry, Prior
from zslbench_plugins.analytic.settings import AnalyticSettings, Kernel
from zslbench_plugins.analytic.statistics import Known
from zslbench_plugins.analytic.whitening import principal

NAMES_ALONE = 20.0
"""The weight at which the clue "names" gives the encoder's own probabilities. It is about a cosine's."""

_SHARPNESS = (5, 15)  # of the softmax over seen classes behind a convex combination
_WORTH = 0.5  # how many rows a class's vector is worth, for each unit of the noise


class Evidence:
    """Clues about the known classes, and after them about some unseen ones.

    Attributes:
        by_rows: The clues for a class that is known by its rows.
        by_vector: Those for a class that is known by its vector. A class moves from this side to the
            other as its rows grow in number.
    """

    def __init__(
        self,
        known: Known,
        geometry: Geometry,
        unseen: Tensor,
        logit_scale: float | None,
        settings: AnalyticSettings,
    ) -> None:
        """`unseen` holds class vectors (U, a). `logit_scale` is None unless they lie among the features."""
        self._geometry, self._settings, self._logit_scale = geometry, settings, logit_scale
        self._known, self._centre = known, known.means.mean(0)
        self._vectors = torch.cat([known.semantics, unseen])
        self._prior = Prior(known, logit_scale is not None, geometry.noise)
        self._described = self._prior.describe(unseen)
        self._residuals = self._whitened(self._prior.residuals)
        self._starts = [self._centre.new_zeros(())] * len(self._residuals)
        if logit_scale is not None:
            self._starts = self._whitened(self._prior.slope * (self._vectors - known.semantics.mean(0)))
        self._means = product(known.means - self._centre, geometry.projections[0])
        self._directions = unit(self._means)
        self._size = self._means.square().sum(1).mean() + self._means.shape[1]  # a row's squared length
        self._scale = (geometry.variances * len(self._centre)).rsqrt()
        self._dampers: dict[str, tuple[Tensor, Tensor]] = {}

        worth = _WORTH * geometry.noise
        doubt = worth / (worth + known.counts)
        self.by_rows = Side("rows", 1 - doubt)
        self.by_vector = Side("vector", torch.cat([doubt, doubt.new_ones(len(unseen))]))
        self.by_vector.add("offset", _constant(torch.ones_like(self.by_vector.shares)))
        self._add_distances()
        if logit_scale is None:
            for kernel in settings.kernels:
                self._add_estimates(kernel)
            for name in (f"convex {sharpness}" for sharpness in _SHARPNESS if settings.convex):
                self.by_vector.add(name, Clue(name, torch.cat([self._prior.described, self._described])))
        else:
            self._add_estimates(settings.kernels[0])
            self._add_names(logit_scale)

    def views(self, rows: Tensor) -> Views:
        """Return scaled rows (m, d) in all the coordinates that the clues take."""
        centred = rows - self._centre
        points = self._whitened(centred)
        views = {f"whitened {index}": unit(point) for index, point in enumerate(points)}
        views["one"] = rows.new_ones(len(rows), 1)
        views["point"] = _distance_view(points[0])
        views["plain"] = _distance_view(centred * self._scale)
        views["length"] = logarithm(points[0].square().sum(1, keepdim=True) / self._size)
        if self._logit_scale is not None:
            views["names"] = (self._logit_scale * product(rows, self._vectors)).log_softmax(1) / NAMES_ALONE
            return views
        for name, damper in self._dampers.items():
            views[name] = _damped(points[0], damper)
        if self._settings.convex:
            cosines = product(views["whitened 0"], self._directions)
            for sharpness in _SHARPNESS:
                mixture = product((sharpness * cosines).softmax(1), self._prior.described.T)
                views[f"convex {sharpness}"] = unit(mixture)
        return views

    def logits(self, weights: Mapping[str, float]) -> Callable[[Views], Tensor]:
        """Return a function from the rows' views to the weighted sum of the clues (rows, classes)."""
        by_rows, by_vector = self.by_rows.weighed(weights), self.by_vector.weighed(weights)

        def total(views: Views) -> Tensor:
            scores = by_vector(views)
            scores[:, : len(self.by_rows.shares)] += by_rows(views)
            return scores

        return total

    def _whitened(self, centred: Tensor) -> list[Tensor]:
        return [product(centred, projection) for projection in self._geometry.projections]

    def _add_distances(self) -> None:
        """How far a row and a mean lie from the centre, and from each other before and after whitening."""
        self.by_rows.add("row length", Clue("length", self._centre.new_ones(len(self._means), 1)))
        self.by_rows.add("mean length", _constant(logarithm(self._means.square().sum(1) / self._size)))
        points = _distance_points((self._known.means - self._centre) * self._scale)
        expected = 1 + 1 / self._known.counts[:, None]  # of the class's own rows
        self.by_rows.add("plain distance", Clue("plain", points / expected, logarithmic=True))
        points = _distance_points(self._means) / self._size
        self.by_rows.add("log distance", Clue("point", points, logarithmic=True))
        if self._logit_scale is None:
            self.by_rows.add("distance", Clue("point", points))

    def _add_estimates(self, kernel: Kernel) -> None:
        """The cosines to the class means as one Gaussian process estimates them."""
        regression = self._prior.regression(kernel)
        weights, variances = regression.posterior(self._described)
        estimates = [
            product(weights, residuals.T) + start
            for residuals, start in zip(self._residuals, self._starts, strict=True)
        ]
        for index, estimate in enumerate(estimates):
            self.by_vector.add(f"cosine {kernel} {index}", Clue(f"whitened {index}", unit(estimate)))
        if self._settings.damping and self._logit_scale is None:
            errors, name = regression.errors(self._residuals[0]), f"cosine {kernel} damped"
            spread, axes = principal(errors.T @ errors / len(errors))
            self._dampers[name] = axes, axes.T * ((1 + self._settings.damping * spread).rsqrt() - 1)
            self.by_vector.add(name, Clue(name, _damped(estimates[0], self._dampers[name])))
        if kernel != self._settings.kernels[0]:
            return
        for index, estimate in enumerate(estimates):
            self.by_rows.add(f"cosine {index}", Clue(f"whitened {index}", unit(estimate[: len(self._means)])))
        if self._settings.hubness:
            self._add_hubness(estimates[0], variances)

    def _add_hubness(self, estimates: Tensor, variances: Tensor) -> None:
        """What makes an estimated mean attract the rows of other classes."""
        cosines = cosine(estimates, self._means)
        cosines[: len(self._means)].fill_diagonal_(0)
        self.by_vector.add("crowding", _constant(cosines.topk(min(3, len(self._means))).values.mean(1)))
        if self._logit_scale is None:
            self.by_vector.add("reach", _constant(logarithm(estimates.square().sum(1) / self._size)))
            self.by_vector.add("variance", _constant(variances.log()))

    def _add_names(self, logit_scale: float) -> None:
        """The encoder's own log probabilities, and how much it favours each name for the average row."""
        favour = (self._vectors - self._known.semantics.mean(0)) @ self._centre * logit_scale / NAMES_ALONE
        for side in (self.by_rows, self.by_vector):
            side.add("names", Clue("names", None))
            side.add("favour", _constant(favour[: len(side.shares)]))


def _damped(points: Tensor, damper: tuple[Tensor, Tensor]) -> Tensor:
    """The directions of the points, once shortened along the axes in which the prior errs."""
    axes, changes = damper
    return unit(points + product(product(points, axes), changes))


def _constant(values: Tensor) -> Clue:
    return Clue("one", values[:, None])


def _distance_view(rows: Tensor) -> Tensor:
    """Its product with `_distance_points` is the squared distance."""
    return torch.cat([rows, rows.square().sum(1, keepdim=True), rows.new_ones(len(rows), 1)], dim=1)


def _distance_points(means: Tensor) -> Tensor:
    return torch.cat([-2 * means, means.new_ones(len(means), 1), means.square().sum(1, keepdim=True)], dim=1)
