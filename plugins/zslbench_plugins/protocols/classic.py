"""Protocols on a data set's own split: ZSL, retrieval, generalised ZSL, and their transductive and lifelong forms."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import ClassVar, Literal, Self

from numpy.random import Generator
from pydantic import model_validator

from zslbench import Episode, Exam, Figures, Lesson, Protocol, Task, Unsuitable, retention


class OwnSplit(Protocol):
    """Learn a data set's training rows, then sit one exam on its test rows."""

    offered: ClassVar[tuple[str, ...]]
    """The metrics to choose from. K stands for any number."""

    candidates: Literal["own-task", "all-tasks"] = "own-task"
    """In a sequence: whether a test row competes among its own task's classes, or all so far."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for metric in self.metrics:
            if metric.endswith("@K") or re.sub(r"@[1-9]\d{0,5}$", "@K", metric) not in self.offered:
                raise ValueError(
                    f"kind '{self.kind}' has no metric '{metric}'; it has {', '.join(self.offered)}"
                )
        if self.candidates == "all-tasks" and not self.sequential:
            raise ValueError("candidates = 'all-tasks' needs kind = 'lifelong'")
        return self

    def episodes(self, tasks: Sequence[Task], random: Generator) -> Iterator[Episode]:
        """One episode."""
        (task,) = tasks
        yield Episode(Lesson(task), [self.exam(task)])

    def exam(self, task: Task) -> Exam:
        """Return the exam on one data set. By default its unseen classes compete among themselves."""
        require_unseen(task)
        return Exam(task, task.unseen)


class Zsl(OwnSplit):
    """Classify the unseen classes' images among the unseen classes."""

    kind = "zsl"
    offered = ("top1", "hit@K")


class Retrieval(OwnSplit):
    """Each unseen class ranks all the unseen classes' images."""

    kind = "retrieval"
    offered = ("map", "map@K", "precision@K")

    def exam(self, task: Task) -> Exam:
        """Return the exam of retrieval."""
        require_unseen(task)
        return Exam(task, task.unseen, retrieval=True)


class Gzsl(OwnSplit):
    """Classify seen and unseen images among all classes."""

    kind = "gzsl"
    offered = ("u", "s", "H", "ausuc")

    def exam(self, task: Task) -> Exam:
        """Return the exam on all test rows."""
        require_both_sides(task)
        return Exam(task)


class Transductive(OwnSplit):
    """Also shows a method the exam's rows, without labels, and its classes' vectors."""

    def episodes(self, tasks: Sequence[Task], random: Generator) -> Iterator[Episode]:
        """One episode."""
        (task,) = tasks
        exam = self.exam(task)
        yield Episode(Lesson(task, unlabelled=exam), [exam])


class TransductiveZsl(Transductive, Zsl):
    """`zsl`, with the unseen classes' test rows at hand."""

    kind = "transductive-zsl"


class TransductiveGzsl(Transductive, Gzsl):
    """`gzsl`, with all test rows at hand, mixed."""

    kind = "transductive-gzsl"


class Lifelong(Gzsl):
    """Learn data sets in turn, each in its own semantic space, and test all so far after each (Wei et al.)."""

    kind = "lifelong"
    sequential = True

    def episodes(self, tasks: Sequence[Task], random: Generator) -> Iterator[Episode]:
        """One episode for each data set."""
        exams = [self.exam(task) for task in tasks]
        for count, task in enumerate(tasks, start=1):
            so_far = exams[:count]
            if self.candidates == "all-tasks":
                so_far = [Exam(exam.task, exam.classes, exam.rows, rivals=tasks[:count]) for exam in so_far]
            yield Episode(Lesson(task), so_far)

    def summarise(self, stages: Sequence[Mapping[str, Figures]]) -> Figures:
        """The means after the last task, with the forgetting of the ranking metric."""
        history = [[figures[self.main_metric] for figures in stage.values()] for stage in stages]
        return {**super().summarise(stages), **retention(history)}


def require_unseen(task: Task) -> None:
    """Raise Unsuitable unless the data set has unseen classes."""
    if not len(task.unseen):
        raise Unsuitable(
            "it needs unseen classes, and there are none. Add --splits 3 to draw some, make them with "
            "`zslbench data split`, or use few-shot or base-to-new."
        )


def require_both_sides(task: Task) -> None:
    """Raise Unsuitable unless the data set has test rows of both seen and unseen classes."""
    require_unseen(task)
    if len(task.data.test_seen):
        return
    if task.stands_in:
        raise Unsuitable("Validation needs seen classes with more than one training row.")
    raise Unsuitable(
        "it needs test rows of seen classes, and there are none. Use the zsl or retrieval protocol."
    )
