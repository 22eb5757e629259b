"""Resolves a method's settings: its defaults, then a preset, then the user's own values."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pydantic import ValidationError

from zslbench.data.task import Task
from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import ZslbenchError, faults, unknown
from zslbench.method import Settings
from zslbench.runs.presets import Preset

# A method that has no presets takes any of these, so that one command suits every method.
_USUAL_PRESETS = ("paper", "fast", "small")


class Resolved(NamedTuple):
    settings: Settings
    preset: str | None
    overrides: dict[str, Any]  # the user's values that differ from the preset's


def own_presets(methods: Sequence[NamedMethod]) -> set[str]:
    return {name for method in methods for name in method.cls.presets} or set(_USUAL_PRESETS)


def check_known(methods: Sequence[NamedMethod], values: Iterable[str]) -> None:
    """Refuse a setting that means nothing to any of the methods."""
    keys = {key for method in methods for key in type(method.cls.settings).model_fields}
    for key in values:
        if key not in keys:
            raise unknown("setting", key, keys)


def suggested_preset(tasks: Sequence[Task]) -> str:
    suggested = {task.preset for task in tasks}
    return suggested.pop() if len(suggested) == 1 else "paper"


def resolve(
    method: NamedMethod, preset: str | Preset | None, suggested: str, values: Mapping[str, object]
) -> Resolved:
    """Apply those of `values` that the method has. `suggested` is the data's preset, used if it has that."""
    presets, model = method.cls.presets, type(method.cls.settings)
    name = preset.base if isinstance(preset, Preset) else preset
    if not presets:
        name = None
    elif name is None:
        name = next((name for name in (suggested, "paper") if name in presets), None)
    elif name not in presets:
        raise unknown(f"preset of {method.name}:", name, presets)
    base = dict(method.cls.settings) | dict(presets[name] if name else {})
    if isinstance(preset, Preset):
        name, base = preset.name, base | preset.values()
    own = {key: value for key, value in values.items() if key in model.model_fields}
    try:
        plain, settings = model.model_validate(base), model.model_validate(base | own)
    except ValidationError as error:
        raise ZslbenchError(f"Wrong setting for {method.name}: {faults(error)}.") from error
    changed = {key for key, value in settings if value != getattr(plain, key)}
    return Resolved(settings, name, settings.model_dump(mode="json", include=changed))
