"""A method under examination, with the made-up tasks that it learns."""

from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor

from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import ZslbenchError
from zslbench.evaluation.state import snapshot
from zslbench.method import Classes, Method, Train
from zslbench.runs.settings import resolve
from zslbench.support.randomness import reseed

SEEN, UNSEEN, WIDTH, _TEST_ROWS = 24, 5, 64, 20


class Problem(NamedTuple):
    """An easy task: each class's mean is linear in its vector. Features are positive, as a ReLU's are."""

    train: Train
    semantics: Tensor  # of the seen classes, then the unseen
    rows: Tensor  # of the unseen classes
    labels: Tensor  # among the unseen classes

    @classmethod
    def made(cls, device: torch.device, task: int = 0, rows: int = 16, attributes: int = 6) -> "Problem":
        random = torch.Generator().manual_seed(task)
        semantics = torch.nn.functional.normalize(torch.randn(SEEN + UNSEEN, attributes, generator=random))
        means = semantics @ torch.randn(attributes, WIDTH, generator=random)
        labels = torch.arange(SEEN).repeat(rows), torch.arange(UNSEEN).repeat(_TEST_ROWS)
        seen, unseen = (
            (own + 0.3 * torch.randn(own.shape, generator=random) + 0.5).relu().to(device)
            for own in (means[labels[0]], means[SEEN + labels[1]])
        )
        classes = Classes(
            semantics[:SEEN].to(device, copy=True), torch.ones(SEEN, dtype=torch.bool, device=device), task
        )
        return cls(
            Train(seen, labels[0].to(device), classes), semantics.to(device), unseen, labels[1].to(device)
        )

    def classes(self, with_seen: bool) -> Classes:
        numbers = torch.arange(0 if with_seen else SEEN, SEEN + UNSEEN, device=self.rows.device)
        return Classes(self.semantics[numbers], numbers < SEEN, self.train.classes.task)


class Subject:
    """Trainings are shared between checks, which never change them."""

    def __init__(self, method: NamedMethod, preset: str | None, device: torch.device) -> None:
        self.method, self.device = method, device
        suggested = next((name for name in ("small", "fast") if name in method.cls.presets), "paper")
        self.settings = resolve(method, preset, suggested, {}).settings

    def problem(self, task: int = 0, rows: int = 16) -> Problem:
        """Afresh each time. The second task's class vectors are wider."""
        return Problem.made(self.device, task, rows, attributes=6 + task)

    def new(self) -> Method:
        reseed(0)
        return self.method.cls.create(self.settings, self.device)

    def fitted(self, problem: Problem, earlier: Method | None = None) -> Method:
        """`earlier` goes on learning, if the method is lifelong."""
        method = earlier if earlier and earlier.lifelong else self.new()
        reseed(0, problem.train.classes.task)
        with torch.enable_grad():
            method.fit(problem.train)
        return method

    @cached_property
    def first(self) -> Method:
        return self.fitted(self.problem())

    @cached_property
    def second(self) -> Method:
        return self.fitted(self.problem(1), snapshot(self.first))

    @cached_property
    def first_scores(self) -> Tensor:
        """Of the first task's unseen rows against all its classes."""
        problem = self.problem()
        return self.scores(self.first, problem.classes(True), problem.rows)[0]

    def scores(
        self, method: Method, classes: Classes, *batches: Tensor, retrieval: bool = False, seed: int = 1
    ) -> list[Tensor]:
        """One scorer's results for each batch, each from the same random streams."""
        method, results = snapshot(method), []
        reseed(seed)
        with torch.enable_grad():
            scorer = (method.retrieval_scorer if retrieval else method.scorer)(classes)
        for batch in batches:
            reseed(seed, 0)
            with torch.no_grad():
                results.append(torch.as_tensor(scorer(batch)).detach().cpu().double())
        return results


def require(condition: object, otherwise: str) -> None:
    if not condition:
        raise ZslbenchError(otherwise)
