"""The named checks. Each raises if the method fails it, and its docstring's first line says what it asks."""

import io
from collections.abc import Callable, Iterator

import h5py
import numpy as np

from zslbench.errors import blamed, listing
from zslbench.kit.subject import SEEN, UNSEEN, Subject, require
from zslbench.metrics.ranks import Floats
from zslbench.model import Model
from zslbench.runs.presets import resolve
from zslbench.training import uncaptured
from zslbench.tuning.space import Space

_UNSEEN = np.arange(SEEN, SEEN + UNSEEN)


def settings(subject: Subject) -> None:
    """Every preset, and the search space, names settings that exist and values that they accept."""
    for preset in subject.method.cls.presets:
        resolve(subject.method, preset, preset, {})
    if subject.method.cls.search_space:
        Space(subject.method, subject.settings, set(), several_tasks=True)


def shapes(subject: Subject) -> None:
    """Scores have a row for each image and a column for each class, under every protocol."""
    for found, classes in _every_query(subject):
        require(found.shape[1] == classes, f"the scores have {found.shape[1]} columns for {classes} classes.")


def one_row(subject: Subject) -> None:
    """A batch of one image, and a list of one class, keep both dimensions."""
    task = subject.task()
    rows = subject.rows(task)
    with blamed("Look for squeeze()"):
        subject.scoring(subject.first, task, _UNSEEN)(rows[:1])
        subject.scoring(subject.first, task, _UNSEEN[:1])(rows)


def finite(subject: Subject) -> None:
    """Scores are finite, also with a constant feature and a row of zeros."""
    task = subject.task()
    task.data.features[task.data.trainval, 0] = 0  # type: ignore[index]
    rows = subject.rows(task)
    rows[0] = 0
    awkward = subject.scoring(subject.fitted(task), task)(rows)
    require(np.isfinite(awkward).all(), "some scores are NaN or infinite. Look for a division by zero.")


def same_seed(subject: Subject) -> None:
    """The same seed gives the same scores. On a card, so does calling static steps one by one."""
    task = subject.task()
    with uncaptured():
        again = subject.scoring(subject.fitted(task), task)(subject.rows(task))
    fault = "two trainings from one seed differ. Use the global random streams, and keep state on self."
    if subject.device.type == "cuda":
        fault += " Steps that are declared static must be so."
    require(_alike(again, subject.first_scores), fault)


def inputs_unchanged(subject: Subject) -> None:
    """Fitting and scoring leave the tensors that they are given as they were."""
    task, guard = subject.task(), subject.guard()
    model = subject.fitted(task, Model(guard, subject.settings))
    model.scoring()(subject.rows(task))
    changed = guard.changed()
    require(not changed, f"it changed {listing(changed)} in place.")


def batch_independence(subject: Subject) -> None:
    """An image's scores do not depend on the others in its batch."""
    task = subject.task()
    score, rows = subject.scoring(subject.first, task), subject.rows(task)
    training_rows = task.data.features[task.data.trainval[:80]]
    require(
        _alike(score(rows)[:20], score(np.concatenate([rows[:20], training_rows]))[:20]),
        "a row's scores change with the rest of its batch. Fit scalers in fit(), and put networks in eval() mode.",
    )


def class_order(subject: Subject) -> None:
    """Listing the unseen classes in another order moves their columns and little else."""
    task, order = subject.task(), np.roll(np.arange(UNSEEN), 1)

    def averaged(labels: np.ndarray, seeds: range) -> Floats:
        draws = [
            subject.scoring(subject.first, task, labels, seed=seed)(subject.rows(task)) for seed in seeds
        ]
        return np.asarray(np.mean(draws, axis=0))

    # A method that samples draws other numbers for a moved class, so it is held to its own repeatability.
    plain, redrawn = averaged(_UNSEEN, range(5)), averaged(_UNSEEN, range(5, 10))
    moved = averaged(_UNSEEN[order], range(5))
    agreeing = np.mean(order[moved.argmax(1)] == plain.argmax(1))
    usual = np.mean(redrawn.argmax(1) == plain.argmax(1))
    require(
        agreeing >= 0.8 * usual**2 or _alike(moved, plain[:, order]),
        f"only {agreeing:.0%} of its answers follow the classes to their new places.",
    )


def semantic_width(subject: Subject) -> None:
    """A second task with wider class vectors is learned, and the first is still scored."""
    for task in map(subject.task, (0, 1)):
        found = subject.scoring(subject.second, task)(subject.rows(task))
        require(
            found.shape == subject.first_scores.shape, f"its scores of {task.name} have shape {found.shape}."
        )


def bounded_state(subject: Subject) -> None:
    """What the method keeps does not grow with the number of images, unless it declares `keeps_rows`."""
    if subject.method.cls.keeps_rows:
        return
    usual, more = subject.first.state_bytes(), subject.fitted(subject.task(rows=32)).state_bytes()
    require(
        more <= usual + 2000,
        f"it keeps {usual:,} bytes, and {more:,} of twice as many images. If that is meant, set keeps_rows = True.",
    )


def resumable(subject: Subject) -> None:
    """Its state can be saved without pickle, and training goes on from there as if unbroken."""
    with h5py.File(io.BytesIO(), "w") as file:
        subject.first.clone().write(file, resumable=True)
        restored = Model.read(file, subject.guard())
    task, unbroken = subject.task(), subject.first
    if subject.method.cls.lifelong:
        task = subject.task(1)
        unbroken, restored = subject.second, subject.fitted(task, restored)
    found, wanted = (subject.scoring(model, task)(subject.rows(task)) for model in (restored, unbroken))
    require(
        _alike(found, wanted), "a restored copy gives other scores. Keep all state in attributes of self."
    )


def above_chance(subject: Subject) -> None:
    """On an easy task it recognises unseen classes at least twice as often as guessing does."""
    task = subject.task()
    scores = subject.scoring(subject.first, task, _UNSEEN)(subject.rows(task))
    accuracy = np.mean(_UNSEEN[scores.argmax(1)] == task.data.labels[task.data.test_unseen])
    require(
        accuracy >= 2 / UNSEEN,
        f"its accuracy is {accuracy:.0%}, where chance is {1 / UNSEEN:.0%}. Larger scores must mean a better fit.",
    )


def _every_query(subject: Subject) -> Iterator[tuple[Floats, int]]:
    """Scores against all classes, against the unseen ones, and for retrieval, each with its count of classes."""
    task = subject.task()
    yield subject.first_scores, SEEN + UNSEEN
    for retrieval in (False, True):
        yield subject.scoring(subject.first, task, _UNSEEN, retrieval=retrieval)(subject.rows(task)), UNSEEN


def _alike(a: Floats, b: Floats) -> bool:
    return bool(np.allclose(a, b, rtol=1e-5, atol=1e-4 * float(b.std())))


CHECKS: dict[str, Callable[[Subject], None]] = {
    check.__name__.replace("_", "-"): check
    for check in (
        *(settings, shapes, one_row, finite, same_seed, inputs_unchanged, batch_independence, class_order),
        *(semantic_width, bounded_state, resumable, above_chance),
    )
}
