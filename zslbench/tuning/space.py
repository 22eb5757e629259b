"""A method's search space, and the next point in it to try."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import BaseModel, ValidationError

from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import ZslbenchError, blamed, faults, unknown
from zslbench.method import Range, Settings

_RANDOM_TRIALS = 6  # before the model of good settings takes over


class Trial(BaseModel):
    """One point that was tried, and its validation score or why it has none."""

    values: dict[str, Any]  # none for the first, which is the method as it stands
    score: float | None = None
    error: str = ""


class Space:
    """What a method declares, less the settings that the user fixed or that the tasks cannot show."""

    def __init__(self, method: NamedMethod, start: Settings, fixed: set[str], several_tasks: bool) -> None:
        self._start, self._choices = start, dict[str, list[Any]]()
        self._distributions: dict[str, BaseDistribution] = {}
        for key, declared in method.cls.search_space.items():
            if key not in fixed and (several_tasks or not getattr(declared, "later_tasks", False)):
                with blamed(f"The search space of {method.name} is wrong at '{key}'"):
                    self._distributions[key] = self._distribution(key, declared)
        if not self._distributions:
            raise ZslbenchError(
                f"{method.name} has nothing to tune. Give it a search_space, as in "
                '{"rate": zslbench.Range(1e-4, 1e-2, log=True)}, and leave those settings out of --set.'
            )

    def fingerprint(self) -> str:
        """Return text that is equal for searches that may share their trials."""
        return repr((self._start.model_dump(mode="json"), self._distributions, self._choices))

    def suggest(self, earlier: Sequence[Trial], seed: int) -> dict[str, Any]:
        """Return the next values to try. They depend on the arguments alone, so a search can be resumed."""
        if not earlier:
            return {}
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        own_seed = int(np.random.SeedSequence([seed, len(earlier)]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(seed=own_seed, n_startup_trials=_RANDOM_TRIALS)
        study = optuna.create_study(direction="maximize", sampler=sampler)
        for trial in earlier:
            with suppress(ValueError, TypeError):  # the method as it stands may lie outside the space
                values = self._start.model_dump(mode="json") | trial.values
                point = {key: self._coordinate(key, values[key]) for key in self._distributions}
                study.add_trial(
                    optuna.trial.create_trial(
                        params=point, distributions=self._distributions, value=trial.score or 0
                    )
                )
        return {key: self._value(key, at) for key, at in study.ask(self._distributions).params.items()}

    def _distribution(self, key: str, declared: Range | Sequence[object]) -> BaseDistribution:
        if key not in type(self._start).model_fields:
            raise unknown("setting", key, type(self._start).model_fields)
        if not isinstance(declared, Range):
            self._choices[key] = [self._accepted(key, choice) for choice in declared]
            return CategoricalDistribution(range(len(declared)))
        low, high = self._accepted(key, declared.low), self._accepted(key, declared.high)
        return (IntDistribution if isinstance(low, int) else FloatDistribution)(low, high, log=declared.log)

    def _accepted(self, key: str, value: object) -> Any:
        try:
            settings = type(self._start).model_validate(dict(self._start) | {key: value})
        except ValidationError as error:
            raise ZslbenchError(f"{faults(error)}.") from error
        return settings.model_dump(mode="json")[key]

    def _coordinate(self, key: str, value: Any) -> Any:
        return self._choices[key].index(value) if key in self._choices else value

    def _value(self, key: str, at: Any) -> Any:
        if key in self._choices:
            return self._choices[key][at]
        bounds = self._distributions[key]
        if not isinstance(bounds, FloatDistribution):
            return at
        return min(max(float(f"{at:.3g}"), bounds.low), bounds.high)
