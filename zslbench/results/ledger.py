"""Which runs a sweep planned, and why those that failed did. Reading it needs no torch."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ValidationError

from zslbench.errors import ZslbenchError
from zslbench.results.store import Store

_BETWEEN = "\n\n"  # a failure's file: the run on one line, the message on one, and the traceback


class Planned(BaseModel):
    """A run, before it has a record."""

    id: str
    request: str  # like the id but blind to the code, so that a mended method clears its failure
    method: str
    preset: str | None
    overrides: dict[str, Any]
    calibrated: bool
    protocol: str
    datasets: list[str]
    seed: int
    split: int | None = None


class Standing(NamedTuple):
    """How a planned run stands."""

    study: str
    run: Planned
    state: Literal["done", "failed", "skipped", "missing"]
    error: str = ""
    traceback: Path | None = None

    def flat(self) -> dict[str, object]:
        """Return it as one row of a frame, or of JSON."""
        failure = {"error": self.error or None, "traceback": self.traceback and str(self.traceback)}
        return {
            "study": self.study,
            "state": self.state,
            **self.run.model_dump(exclude={"request"}),
            **failure,
        }


class _Plan(BaseModel):
    format_version: Literal[1] = 1
    study: str
    runs: list[Planned]


class Ledger:
    """The plans and the failures in a results folder."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def plan(self, study: str, runs: Sequence[Planned]) -> None:
        """Keep the list of a sweep's runs, in place of its earlier one."""
        self._store.write(
            f"{study_stem(study)}.plan", _Plan(study=study, runs=list(runs)).model_dump_json().encode()
        )

    def fail(self, runs: Iterable[Planned], message: str, traceback: str = "") -> None:
        """Keep why each of these runs has no record, if the disk allows. With no traceback, it was skipped."""
        with suppress(ZslbenchError):
            for run in runs:
                if not self._store.get(run.id):
                    text = _BETWEEN.join([run.model_dump_json(), " ".join(message.split()), traceback])
                    self._store.write(self._failure(run), text.encode(errors="backslashreplace"))

    def clear(self, run: Planned) -> None:
        """Forget a run's failure."""
        (self._store.folder / self._failure(run)).unlink(missing_ok=True)

    def standing(self, study: str, run: Planned) -> Standing:
        """Return how a run stands now."""
        if self._store.get(run.id):
            return Standing(study, run, "done")
        path = self._store.folder / self._failure(run)
        with suppress(OSError, ValueError):
            _, message, traceback = path.read_text(encoding="utf-8", errors="replace").split(_BETWEEN, 2)
            if not traceback:
                return Standing(study, run, "skipped", message)
            return Standing(study, run, "failed", message, path)
        return Standing(study, run, "missing")

    def all(self) -> tuple[list[Standing], list[str]]:
        """Return the runs of every sweep as planned and other runs that failed; and the damaged files."""
        folder, found, faults = self._store.folder, [], []
        for path in sorted(folder.glob("studies/[!.]*.plan")):
            try:
                plan = _Plan.model_validate_json(path.read_bytes())
                found += [self.standing(plan.study, run) for run in plan.runs]
            except ValidationError:
                faults.append(f"Skipped {path}: it is damaged. Repeat its sweep.")
        planned = {standing.run.request for standing in found}
        for path in sorted(folder.glob("failed/[!.]*.txt")):
            with suppress(ValidationError, FileNotFoundError):
                if path.stem not in planned:
                    found.append(
                        self.standing("", Planned.model_validate_json(path.read_bytes().split(b"\n")[0]))
                    )
        return found, faults

    @staticmethod
    def _failure(run: Planned) -> Path:
        return Path("failed", f"{run.request}.txt")


def study_stem(study: str) -> Path:
    """Return where in the results folder a study's files are, less their suffix."""
    return Path("studies", re.sub(r"\W+", "-", study).strip("-")[:150] or "study")
