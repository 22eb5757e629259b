"""The named checks. Each raises if the method fails it, and its docstring's first line says what it asks."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import torch
from torch import Tensor

from zslbench.evaluation.state import snapshot, state_bytes
from zslbench.kit.subject import UNSEEN, Problem, Subject, require
from zslbench.method import Classes, Method
from zslbench.persistence.exact import ExactDecoder, ExactEncoder
from zslbench.runs.settings import resolve
from zslbench.training.graphs import uncaptured
from zslbench.training.validation import top1
from zslbench.tuning.space import Space


def settings(subject: Subject) -> None:
    """Every preset, and the search space, names settings that exist and values that they accept."""
    for preset in subject.method.cls.presets:
        resolve(subject.method, preset, preset, {})
    if subject.method.cls.search_space:
        Space(subject.method, subject.settings, set(), several_tasks=True)


def shapes(subject: Subject) -> None:
    """Scores have a row for each image and a column for each class, under every protocol."""
    for found, wanted in _every_query(subject):
        require(
            found.shape == wanted,
            f"the scores have shape {tuple(found.shape)}, not (rows, classes) = {wanted}.",
        )


def one_row(subject: Subject) -> None:
    """A batch of one image, and a list of one class, keep both dimensions."""
    problem = subject.problem()
    classes = problem.classes(False)
    alone = replace(classes, semantics=classes.semantics[:1], seen=classes.seen[:1])
    for own, rows in ((classes, problem.rows[:1]), (alone, problem.rows)):
        (found,), wanted = subject.scores(subject.first, own, rows), (len(rows), len(own.seen))
        require(
            found.shape == wanted,
            f"the scores have shape {tuple(found.shape)}, not {wanted}. Look for squeeze().",
        )


def finite(subject: Subject) -> None:
    """Scores are finite, also with a constant feature and a row of zeros."""
    problem = subject.problem()
    problem.train.features[:, 0], problem.rows[0] = 0, 0
    awkward = subject.scores(subject.fitted(problem), problem.classes(True), problem.rows)
    for found in [*(found for found, _ in _every_query(subject)), *awkward]:
        require(found.isfinite().all(), "some scores are NaN or infinite. Look for a division by zero.")


def same_seed(subject: Subject) -> None:
    """The same seed gives the same scores. On a card, so does calling static steps one by one."""
    problem = subject.problem()
    with uncaptured():
        (again,) = subject.scores(subject.fitted(problem), problem.classes(True), problem.rows)
    static = " Steps that are declared static must be so." * (subject.device.type == "cuda")
    require(
        _alike(again, subject.first_scores),
        f"two trainings from one seed differ. Use the global random streams, and keep state on self.{static}",
    )


def inputs_unchanged(subject: Subject) -> None:
    """Fitting and scoring leave the tensors that they are given as they were."""

    def tensors(problem: Problem) -> dict[str, Tensor]:
        train = problem.train
        given = {
            "train.features": train.features,
            "train.labels": train.labels,
            "the scored features": problem.rows,
        }
        return given | {"train.classes.semantics": train.classes.semantics}

    used, fresh = subject.problem(), subject.problem()
    subject.scores(subject.fitted(used), classes := used.classes(True), used.rows)
    before = tensors(fresh) | {"classes.semantics": fresh.semantics}
    for name, value in (tensors(used) | {"classes.semantics": classes.semantics}).items():
        require(torch.equal(value, before[name]), f"it changed {name} in place.")


def batch_independence(subject: Subject) -> None:
    """An image's scores do not depend on the others in its batch."""
    problem = subject.problem()
    batches = (
        torch.cat([problem.rows[:20], others]) for others in (problem.rows[20:], problem.train.features[:80])
    )
    first, second = subject.scores(subject.first, problem.classes(True), *batches)
    require(
        _alike(first[:20], second[:20]),
        "a row's scores change with the rest of its batch. Fit scalers in fit(), and put networks in eval() mode.",
    )


def class_order(subject: Subject) -> None:
    """Listing the unseen classes in another order moves their columns and little else."""
    problem, order = subject.problem(), torch.arange(UNSEEN).roll(1)
    classes = problem.classes(False)

    def averaged(listed: Classes, seeds: range) -> Tensor:
        draws = [subject.scores(subject.first, listed, problem.rows, seed=seed)[0] for seed in seeds]
        return torch.stack(draws).mean(0)

    # A method that samples draws other numbers for a moved class, so it is held to its own repeatability.
    plain, redrawn = averaged(classes, range(5)), averaged(classes, range(5, 10))
    moved = averaged(replace(classes, semantics=classes.semantics[order]), range(5))
    agreeing, usual = (
        (answers == plain.argmax(1)).float().mean() for answers in (order[moved.argmax(1)], redrawn.argmax(1))
    )
    require(
        agreeing >= 0.8 * usual**2 or _alike(moved, plain[:, order]),
        f"only {agreeing:.0%} of its answers follow the classes to their new places.",
    )


def semantic_width(subject: Subject) -> None:
    """A second task with wider class vectors is learned, and a lifelong method still scores the first."""
    for task in (0, 1) if subject.method.cls.lifelong else (1,):
        problem = subject.problem(task)
        (found,) = subject.scores(subject.second, problem.classes(True), problem.rows)
        require(
            found.shape == subject.first_scores.shape,
            f"its scores of task {task} have shape {tuple(found.shape)}.",
        )


def bounded_state(subject: Subject) -> None:
    """What the method keeps does not grow with the number of images."""
    usual, more = state_bytes(subject.first), state_bytes(subject.fitted(subject.problem(rows=32)))
    require(more <= usual + 2000, f"it keeps {usual:,} bytes, and {more:,} of twice as many images.")


def resumable(subject: Subject) -> None:
    """Its state can be saved without pickle, and training goes on from there as if unbroken."""
    encoder, restored, problem = ExactEncoder(snapshot(subject.first)), subject.new(), subject.problem()
    ExactDecoder(restored, lambda number: encoder.arrays[number].copy()[()]).restore(encoder.state())
    unbroken: Method = subject.first
    if restored.lifelong:
        problem = subject.problem(1)
        unbroken, restored = subject.second, subject.fitted(problem, restored)
    found, wanted = (
        subject.scores(own, problem.classes(True), problem.rows)[0] for own in (restored, unbroken)
    )
    require(
        _alike(found, wanted), "a restored copy gives other scores. Keep all state in attributes of self."
    )


def above_chance(subject: Subject) -> None:
    """On an easy task it recognises unseen classes at least twice as often as guessing does."""
    problem = subject.problem()
    accuracy = top1(
        subject.scores(subject.first, problem.classes(False), problem.rows)[0], problem.labels.cpu()
    )
    require(
        accuracy >= 2 / UNSEEN,
        f"its accuracy is {accuracy:.0%}, where chance is {1 / UNSEEN:.0%}. Larger scores must mean a better fit.",
    )


def _every_query(subject: Subject) -> Iterator[tuple[Tensor, tuple[int, int]]]:
    problem = subject.problem()
    yield subject.first_scores, (len(problem.rows), len(problem.semantics))
    for retrieval in (False, True):
        (found,) = subject.scores(subject.first, problem.classes(False), problem.rows, retrieval=retrieval)
        yield found, (len(problem.rows), UNSEEN)


def _alike(a: Tensor, b: Tensor) -> bool:
    return torch.allclose(a, b, rtol=1e-5, atol=1e-4 * float(b.nan_to_num().std()), equal_nan=True)


CHECKS: dict[str, Callable[[Subject], None]] = {
    check.__name__.replace("_", "-"): check
    for check in (
        *(settings, shapes, one_row, finite, same_seed, inputs_unchanged, batch_independence, class_order),
        *(semantic_width, bounded_state, resumable, above_chance),
    )
}
