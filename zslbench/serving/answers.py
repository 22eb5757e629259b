"""The likeliest classes of rows, with their probabilities."""

import threading
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np

from zslbench.data import names
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import LabelSpace, Source
from zslbench.learning.learner import Learner
from zslbench.learning.scoring import Candidates, best_columns, chunk_rows
from zslbench.metrics.ranks import Floats
from zslbench.serving.confidence import Clues, Confidence
from zslbench.serving.inputs import Batch
from zslbench.serving.plausibility import check_scale, foreign_rows

Among = Literal["all", "unseen"]
_CHECKED_ROWS = 256


class Answer(NamedTuple):
    """One class for one input. The last two fields are the same for all of an input's answers."""

    input: str
    rank: int
    label: str
    task: str
    score: float
    probability: float
    familiarity: float
    none_of_these: bool


class Answerer:
    """Answers for one set of classes of a model as it is now. Threads may share one.

    Args:
        model: The model. What it learns later is not seen here.
        among: "unseen" leaves out the classes that have examples.
        task: Only this data set's classes.

    Attributes:
        classes: The name and the task of each column.

    Raises:
        ZslbenchError: If there is no such class, or the method fails.
    """

    def __init__(self, model: Learner, among: Among = "all", task: str | None = None) -> None:
        if among not in ("all", "unseen"):
            raise ZslbenchError(f"among must be 'all' or 'unseen', not {among!r}.")
        wanted, task_of = [], dict[int, str]()
        for source in sources_of(model.labels, task):
            places = source.places[source.places >= 0]
            if among == "unseen":
                places = places[~source.space.counted_as_seen()[places]]
            wanted.append(Candidates(source.space, places))
            for number in source.space.ids[places].tolist():
                task_of.setdefault(number, source.name)
        if not task_of:
            lacking = "no class without examples" if model.labels.names else "learned no class yet"
            raise ZslbenchError(f"The model has {lacking}.")
        self._scoring, self._turn = model.scoring(wanted), threading.Lock()
        self.classes = [
            (model.labels.names[number], task_of[number]) for number in self._scoring.ids.tolist()
        ]
        self._survey, self._confidence = model.survey, Confidence(model.trials, model.labels)
        self._clues = Clues(model, self._scoring.ids)

    def answers(self, batches: Iterable[Batch], top: int) -> Iterator[Answer]:
        """Yield the `top` best classes of each row.

        Raises:
            ZslbenchError: If features are not of the model's kind, or the method fails.
        """
        if top < 1:
            raise ZslbenchError(f"top must be 1 or more, not {top}.")
        size = chunk_rows(len(self.classes))
        for batch in batches:
            if batch.source:
                self._check(batch)
            for start in range(0, len(batch.names), size):
                part = slice(start, start + size)
                yield from self._ranked(batch.names[part], batch.features[part], top)

    def scored(self, rows: Floats) -> tuple[Floats, Floats]:
        """Return the rows' scores and probabilities, with a column for each of `classes`."""
        with self._turn:  # a method's scorer need not be safe for threads
            scores = self._scoring(rows)
        return scores, self._confidence.probabilities(scores)

    def _ranked(self, inputs: Sequence[str], rows: Floats, top: int) -> Iterator[Answer]:
        scores, probabilities = self.scored(rows)
        best, columns = best_columns(scores, top)
        chances = np.take_along_axis(probabilities, columns, axis=1)
        familiarity = self._confidence.familiarity(self._clues(rows, columns[:, 0]), chances[:, 0])
        for row, (name, familiar) in enumerate(zip(inputs, familiarity.tolist(), strict=True)):
            ranked = zip(columns[row].tolist(), best[row].tolist(), chances[row].tolist(), strict=True)
            for rank, (column, score, chance) in enumerate(ranked, 1):
                label, task = self.classes[column]
                yield Answer(name, rank, label, task, score, chance, familiar, familiar < 0.5)

    def _check(self, batch: Batch) -> None:
        check_scale(self._survey, batch.features, batch.source)
        if reason := foreign_rows(self._survey, batch.features[:: 1 + len(batch.names) // _CHECKED_ROWS]):
            raise ZslbenchError(
                f"The features of {batch.source} seem to come from another encoder than the model's: {reason}. "
                "Make them as the training rows were made."
            )


def sources_of(labels: LabelSpace, task: str | None) -> list[Source]:
    """Return what the model has learned under a task's name, or everything.

    Raises:
        ZslbenchError: If it has no such task.
    """
    if not task:
        return labels.sources
    known = list(dict.fromkeys(source.name for source in labels.sources))
    name = known[names.join([task], known, f"the model's tasks, {listing(known)}")[0]]
    return [source for source in labels.sources if source.name == name]
