"""Continual zero-shot learning: one data set as a stream of classes, in one semantic space."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from numpy.random import Generator
from pydantic import Field

from zslbench import Episode, Exam, Figures, Lesson, Protocol, Result, Task, Unsuitable, average, retention
from zslbench_plugins.protocols.classic import require_both_sides


class Continual(Protocol):
    """Reports seen and unseen accuracy, and their harmonic mean, each averaged over the stages."""

    metrics: tuple[str, ...] = ("mSA", "mUA", "mH", "forgetting")
    rank_by: str = "mH"

    tasks: int | None = Field(default=None, ge=1)
    """How many tasks the classes are cut into. The default suits the data."""

    def task_count(self, task: Task, usual: int, most: int, fewest: int = 1) -> int:
        """Return how many tasks to cut: as many as were asked for, or else `usual`.

        Raises:
            Unsuitable: If the data set's classes do not allow that many.
        """
        count = min(self.tasks or usual, usual) if task.stands_in else self.tasks or usual
        if not fewest <= count <= most:
            limits = f"{fewest} to {most} tasks" if fewest <= most else "no stream"
            raise Unsuitable(f"it cannot make {count} task(s). This data set's classes allow {limits}.")
        return count

    def measure(self, result: Result) -> Figures:
        """H, u and s, and for the forgetting the accuracy on each task's classes."""
        figures = {"s": result.metric("s")}
        if not result.seen.all():
            figures = {"H": result.metric("H"), "u": result.metric("u"), **figures}
        by_task = result.group_means(100 * result.hits(), result.lessons)
        return figures | {f"_task {position}": mean for position, mean in by_task.items() if position >= 0}

    def summarise(self, stages: Sequence[Mapping[str, Figures]]) -> Figures:
        """The means over the stages. Those of u and H leave out a stage at which nothing is unseen."""
        history = [figures for stage in stages for figures in stage.values()]
        tested = [key for key in history[-1] if key.startswith("_task")]
        by_task = [[figures[key] for key in tested if key in figures] for figures in history]
        # A task none of whose classes has a test row adds a stage and no accuracy.
        by_task = list({len(stage): stage for stage in by_task if stage}.values())
        return {
            "mSA": average(figures["s"] for figures in history),
            "mUA": average(figures["u"] for figures in history if "u" in figures),
            "mH": average(figures["H"] for figures in history if "H" in figures),
            "forgetting": retention(by_task)["forgetting"],
        }


class Static(Continual):
    """All classes compete from the start, and each task turns some of them from unseen to seen."""

    kind = "continual-static"

    def episodes(self, tasks: Sequence[Task], random: Generator) -> Iterator[Episode]:
        """One episode for each task, on a new split that tests a fifth of every class."""
        task = tasks[0].all_seen(random)
        classes = task.in_order(task.classes)
        count = self.task_count(task, usual=min(20, len(classes) // 2), most=len(classes), fewest=2)
        parts = np.array_split(classes, count)
        if not (len(task.test_rows(parts[0])) and len(task.test_rows(parts[-1]))):
            raise Unsuitable("it needs classes with more than one row.")
        exam = Exam(task)
        for number, part in enumerate(parts, start=1):
            yield Episode(Lesson(task, task.training_rows(part), name=f"task {number}"), [exam])


class Dynamic(Continual):
    """Each task brings its share of the seen and of the unseen classes, and those so far compete."""

    kind = "continual-dynamic"

    def episodes(self, tasks: Sequence[Task], random: Generator) -> Iterator[Episode]:
        """One episode for each task, on the data set's own split."""
        (task,) = tasks
        require_both_sides(task)
        most = min(len(task.seen), len(task.unseen))
        count = self.task_count(task, usual=min(10, most), most=most)
        seen, unseen = (np.array_split(task.in_order(side), count) for side in (task.seen, task.unseen))
        if not len(task.test_rows(seen[0])):
            raise Unsuitable("the seen classes of its first task have no test rows.")
        for number in range(1, count + 1):
            lesson = Lesson(task, task.training_rows(seen[number - 1]), name=f"task {number}")
            yield Episode(lesson, [Exam(task, np.concatenate([*seen[:number], *unseen[:number]]))])
