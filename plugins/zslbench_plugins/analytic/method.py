"""Learning each task into one model, and scoring by what is kept."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import chain
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor

from zslbench import Cache, Classes, Method, Range, Scorer, State, Stored, Train, Unlabelled
from zslbench.training import cosine, log_probabilities, span
from zslbench_plugins.analytic.classifier.space import Space
from zslbench_plugins.analytic.domains import Domain, Domains
from zslbench_plugins.analytic.gate import Gate
from zslbench_plugins.analytic.migration import from_separate_tasks
from zslbench_plugins.analytic.scaling import FIRST_ROWS, Embedding, Measurements, Scaling, choose_scaling
from zslbench_plugins.analytic.settings import AnalyticSettings
from zslbench_plugins.analytic.statistics import Known, Scatter, merged, summarise
from zslbench_plugins.analytic.transduction import Clusters

Chunk = tuple[Tensor, Tensor]
Classifier = Callable[[Tensor], Tensor]


class Built(NamedTuple):
    """A classifier, and what it was built from."""

    space: Space | Domains | None
    classes: Classes
    classify: Classifier

    def serves(self, space: Space | Domains | None, classes: Classes) -> bool:
        """Return whether building one from these would give the same."""
        fields = ("ids", "seen", "semantics")
        alike = all(torch.equal(getattr(self.classes, name), getattr(classes, name)) for name in fields)
        return alike and space is not None and space is self.space


class Analytic(Method):
    """One model over one label space, from class means and a pooled covariance.

    Attributes:
        scaling: What is done to each row first. The first task settles it.
        spaces: What is known of each semantic space that has had rows, in one piece or by domain.
        clusters: For a space whose latest task brought unlabelled rows, where those lie.
        latest: The space of the latest task.
        scatter: That of the latest space's rows.
        earlier: That of all rows before them.
    """

    lifelong = incremental = transductive = True
    state_version = 1
    settings: AnalyticSettings = AnalyticSettings()
    search_space: ClassVar = {
        "power": Range(0.25, 1),
        "damping": Range(0.1, 10, log=True),
        "sharing": Range(0.1, 10, log=True, later_tasks=True),
    }

    def __init__(self) -> None:
        self.scaling: Scaling = Embedding(1.0)
        self.spaces: dict[int, Space | Domains] = {}
        self.clusters: dict[int, Clusters] = {}
        self.latest: int | None = None
        self.scatter: Scatter | None = None
        self.earlier: Scatter | None = None
        self._built: Cache[int, Built] = Cache()
        self._gates: Cache[tuple[Space | Domains, ...], Gate] = Cache()

    def fit(self, train: Train) -> None:
        """Learn one task: new classes, more rows of known ones, or both."""
        if len(train.labels):
            self.fit_chunks(train.chunks(), train.classes)
        if train.unlabelled and len(train.unlabelled.features) and self.settings.rounds:
            self._cluster(train.unlabelled)

    def fit_chunks(self, chunks: Iterable[Chunk], classes: Classes) -> None:
        """Learn one task in one pass over its rows, in memory that they do not grow.

        Args:
            chunks: Features (n, d) and their labels (n,), which are rows of `classes`.
            classes: The task's classes. Tasks with the same `space` must agree on `ids`.

        Raises:
            ValueError: If a class has no row.

        Example:
            >>> method.fit_chunks(zip(features.split(1000), labels.split(1000)), classes)
        """
        with span(0, 0.3):
            if not self.spaces:
                first, chunks = _peek(iter(chunks))
                self.scaling = choose_scaling(first, classes.same_space, self.settings.power)
            classes = self._placed(classes)
            task, task_scatter, reserve = summarise(chunks, classes, self.scaling)
        known, scatter, before = task, task_scatter, self._before(classes.space, task, task_scatter)
        if before:
            known, gaps = merged(before.known, known)
            scatter = scatter.with_rows(gaps)
        if classes.space == self.latest:
            scatter = scatter.plus(self.scatter)
        elif self.scatter:
            self.earlier = self.scatter.plus(self.earlier)
        self.latest, self.scatter = classes.space, scatter
        logit_scale = classes.logit_scale if classes.same_space else None
        with span(0.3, 1):
            space: Space | Domains
            if isinstance(before, Domains):
                space = before.learned(task, task_scatter, reserve, self._pooled, self.settings)
            else:
                reserve = reserve._replace(labels=known.find(classes.ids)[reserve.labels])
                space = Space.learned(
                    before, known, self._pooled(scatter), reserve, logit_scale, self.settings
                )
        self.spaces[classes.space] = space
        self.clusters.pop(classes.space, None)

    def scorer(self, classes: Classes) -> Scorer:
        """Return a function that gives the log probabilities of the space and the class together."""
        space, built = self.spaces.get(classes.space), self._built.get(classes.space)
        if not (built and built.serves(space, classes)):
            kept = replace(classes, semantics=classes.semantics.clone())
            built = self._built[classes.space] = Built(space, kept, self._classifier(classes))
        scale, classify = self.scaling, built.classify
        gate = self._gate() if space and len(self.spaces) > 1 else None
        clusters = self.clusters.get(classes.space)
        clusters = clusters.among(classes.ids) if clusters else None

        def score(features: Tensor) -> Tensor:
            rows = scale(features)
            scores = clusters.refined(rows, classify(rows)) if clusters else classify(rows)
            return scores + gate.log_probability(rows, classes.space) if gate else scores

        return score

    def diagnostics(self) -> Mapping[str, float]:
        """Return the bonus that the latest task's space gives its unseen classes."""
        if self.latest is None:
            return {}
        space = self.spaces[self.latest]
        head = space.parts[-1].space.head if isinstance(space, Domains) else space.head
        return {"offset": head.weights["vector: offset"] + head.lean}

    def state(self) -> State:
        """Return the attributes that the class's docstring lists, as plain data."""
        return {
            "scaling": dict(vars(self.scaling)),
            "spaces": {number: space.state() for number, space in self.spaces.items()},
            "clusters": {number: clusters._asdict() for number, clusters in self.clusters.items()},
            "latest": self.latest,
            "scatter": self.scatter._asdict() if self.scatter else None,
            "earlier": self.earlier._asdict() if self.earlier else None,
        }

    def restore(self, state: State) -> None:
        """Take up what `state` returned."""
        self.scaling = (Embedding if "power" in state["scaling"] else Measurements)(**state["scaling"])
        self.spaces = {
            number: Domains.from_state(space) if "domains" in space else Space.from_state(space)
            for number, space in state["spaces"].items()
        }
        self.clusters = {number: Clusters(**clusters) for number, clusters in state["clusters"].items()}
        self.latest = state["latest"]
        self.scatter = Scatter(**state["scatter"]) if state["scatter"] else None
        self.earlier = Scatter(**state["earlier"]) if state["earlier"] else None

    @classmethod
    def migrate(cls, stored: Stored) -> Stored:
        """Lift version 0, the only one before this."""
        return replace(stored, state=from_separate_tasks(stored))

    def _placed(self, classes: Classes) -> Classes:
        """A space stays the kind that it was. Vectors that lie among the features are scaled as those are."""
        space = self.spaces.get(classes.space)
        if not (classes.same_space if space is None else space.logit_scale is not None):
            return replace(classes, same_space=False)
        return replace(classes, same_space=True, semantics=self.scaling(classes.semantics))

    def _before(self, number: int, task: Known, scatter: Scatter) -> Space | Domains | None:
        """What is known of a space. A shared one becomes the first domain if the task lies apart from it."""
        space = self.spaces.get(number)
        if not isinstance(space, Space) or space.logit_scale is None:
            return space
        if number != self.latest or self.scatter is None:  # its scatter is no longer kept apart
            return space
        first = Domain(space, self.scatter)
        return (
            Domains(space.known, (first,), space.logit_scale) if first.is_far_from(task, scatter) else space
        )

    def _pooled(self, scatter: Scatter) -> Scatter:
        """The earlier spaces' covariance is a prior, worth as many rows as there are dimensions."""
        return scatter.plus(self.earlier, self.settings.sharing * len(scatter.matrix))

    def _classifier(self, classes: Classes) -> Classifier:
        classes = self._placed(classes)
        if space := self.spaces.get(classes.space):
            return space.classifier(classes, self.settings)
        if classes.same_space:
            return lambda rows: log_probabilities(classes.logit_scale * cosine(rows, classes.semantics))
        return lambda rows: log_probabilities(rows.new_zeros(len(rows), len(classes.ids)))

    def _cluster(self, unlabelled: Unlabelled) -> None:
        rows, classes = self.scaling(unlabelled.features), unlabelled.classes
        scatter = self._pooled(self.scatter or Scatter(rows.new_zeros(rows.shape[1], rows.shape[1]), 0))
        classify, space = self._classifier(classes), self.spaces.get(classes.space)
        start = torch.cat([classify(part).to(rows) for part in rows.split(FIRST_ROWS)])
        known = space.known if space else None
        self.clusters[classes.space] = Clusters.of(rows, start, classes, known, scatter, self.settings.rounds)

    def _gate(self) -> Gate:
        spaces = tuple(self.spaces.values())
        if (gate := self._gates.get(spaces)) is None:
            scatter = self.scatter.plus(self.earlier) if self.scatter else self.earlier
            assert scatter is not None
            gate = Gate({number: space.known.means for number, space in self.spaces.items()}, scatter)
            self._gates.clear()
            self._gates[spaces] = gate
        return gate


def _peek(chunks: Iterator[Chunk]) -> tuple[Tensor, Iterator[Chunk]]:
    """The first rows' features, however they are cut into chunks, and all chunks from the start."""
    read, rows = [], 0
    for features, labels in chunks:
        read.append((features, labels))
        if (rows := rows + len(labels)) >= FIRST_ROWS:
            break
    if not rows:
        raise ValueError("every class needs a row")
    return torch.cat([features[:FIRST_ROWS] for features, _ in read])[:FIRST_ROWS], chain(read, chunks)
