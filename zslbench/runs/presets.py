"""A method's settings: its defaults, then a preset of its own or from a file, then the user's values."""

import hashlib
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal, NamedTuple

import tomli_w
from pydantic import BaseModel, ValidationError

from zslbench.data.task import Task
from zslbench.discovery.lookup import NamedMethod
from zslbench.errors import ZslbenchError, faults, listing, unknown
from zslbench.learning.episode import Lesson
from zslbench.method import Settings
from zslbench.results.record import Tuning
from zslbench.results.store import Store
from zslbench.runs.overlap import Sketch, lesson_mark
from zslbench.support.tomlfile import read_toml

# A method that has no presets takes any of these, so that one command suits every method.
_USUAL_PRESETS = ("paper", "fast", "small")


class Preset(BaseModel):
    """Settings in a file, as `zslbench tune` writes them. Format 1 has no sketch."""

    format_version: Literal[1, 2] = 2
    name: str
    method: str | None = None  # None suits any method that has the settings
    base: str | None = None  # one of the method's own presets
    settings: dict[str, Any] = {}
    unset: list[str] = []  # the settings that are None, which TOML cannot write
    tuning: Tuning | None = None
    sketch: Sketch | None = None

    def values(self) -> dict[str, Any]:
        """Return all the settings that it gives."""
        return self.settings | dict.fromkeys(self.unset)


class Resolved(NamedTuple):
    """A method's settings for a run, and where they came from."""

    settings: Settings
    preset: str | None
    overrides: dict[str, Any]  # the user's values that differ from the preset's


def own_presets(methods: Sequence[NamedMethod]) -> set[str]:
    """Return the names of the presets that these methods define themselves."""
    return {name for method in methods for name in method.cls.presets} or set(_USUAL_PRESETS)


def check_known(methods: Sequence[NamedMethod], keys: Iterable[str]) -> None:
    """Raise ZslbenchError for a setting that means nothing to any of the methods."""
    known = {key for method in methods for key in type(method.cls.settings).model_fields}
    for key in keys:
        if key not in known:
            raise unknown("setting", key, known)


def suggested_preset(tasks: Sequence[Task]) -> str:
    """Return the preset that all these data sets suggest, or `paper` if they differ."""
    suggested = {task.preset for task in tasks}
    return suggested.pop() if len(suggested) == 1 else "paper"


def resolve(
    method: NamedMethod, preset: str | Preset | None, suggested: str, values: Mapping[str, object]
) -> Resolved:
    """Work out a method's settings.

    Args:
        method: The method.
        preset: The name of one of its own, or one from a file.
        suggested: The data's preset, which is used if none is named and the method has it.
        values: The user's. Those that the method lacks are ignored.

    Raises:
        ZslbenchError: If the preset is unknown, or a value is wrong.
    """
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
    given = {key: value for key, value in values.items() if key in model.model_fields}
    try:
        plain, settings = model.model_validate(base), model.model_validate(base | given)
    except ValidationError as error:
        raise ZslbenchError(f"Wrong setting for {method.name}: {faults(error)}.") from error
    changed = {key for key, value in settings if value != getattr(plain, key)}
    return Resolved(settings, name, settings.model_dump(mode="json", include=changed))


def check_preset_name(name: str, taken: set[str]) -> None:
    """Raise ZslbenchError unless this can name a new preset's folder."""
    if not re.fullmatch(r"\w[\w.+-]{0,79}", name) or name in taken or name.endswith(".toml"):
        raise ZslbenchError(
            f"'{name}' cannot name a new preset. Use letters, digits and -, and not {listing(taken)}."
        )


def save_preset(store: Store, preset: Preset, tuning: Tuning) -> Path:
    """Write a tuned preset in the folder of its name, in place of one for the same method and lessons."""
    mark = hashlib.sha256(repr((preset.method, tuning.marks)).encode()).hexdigest()[:6]
    stem = re.sub(r"\W+", "-", f"{preset.method}-{tuning.datasets[0]}")[:80]
    fields = preset.model_dump(exclude_none=True, exclude={"name"} if preset.unset else {"name", "unset"})
    return store.write(Path("presets", preset.name, f"{stem}-{mark}.toml"), tomli_w.dumps(fields).encode())


def find_presets(
    given: str | None, store: Store, methods: Sequence[NamedMethod]
) -> str | list[Preset] | None:
    """Return what `--preset` names: one of the methods' own, or those in a file or a folder of files.

    Raises:
        ZslbenchError: If there is no such preset, or its file is wrong.
    """
    if given is None or given in own_presets(methods):
        return given
    path, kept = Path(given).expanduser(), store.folder / "presets"
    if str(given).lower().endswith(".toml"):
        return [read_toml(path, Preset, name=path.parent.name if path.parent.parent == kept else path.stem)]
    for folder in (kept / given, path):
        if files := sorted(folder.glob("[!.]*.toml")):
            return [read_toml(file, Preset, name=folder.name) for file in files]
    raise unknown("preset", str(given), own_presets(methods) | {folder.name for folder in kept.glob("[!.]*")})


def preset_for(presets: Sequence[Preset], method: str, lessons: Sequence[Lesson], protocol: str) -> Preset:
    """Choose among a folder's presets for a run.

    It is the one tuned on most of the run's first lessons. Failing that, it is the method's only one, its only
    one for a data set of this name, or its only one for that and this protocol.

    Raises:
        ZslbenchError: If there is no such preset.
    """
    suited = [preset for preset in presets if preset.method in (None, method)]
    tuned = [(preset, preset.tuning) for preset in suited if preset.tuning]
    marks, dataset = [lesson_mark(lesson) for lesson in lessons], lessons[0].task.name
    if matching := [
        (preset, tuning) for preset, tuning in tuned if tuning.marks == marks[: len(tuning.marks)]
    ]:
        return max(matching, key=lambda pair: len(pair[1].marks))[0]
    by_name = [(preset, tuning) for preset, tuning in tuned if tuning.datasets[0] == dataset]
    for choices in (
        suited,
        [preset for preset, _ in by_name],
        [preset for preset, tuning in by_name if tuning.protocol == protocol],
    ):
        if len(choices) == 1:
            return choices[0]
    raise ZslbenchError(
        f"The preset '{presets[0].name}' has no settings for {method} on {dataset}. "
        "Run `zslbench tune` for them, or give --preset one file."
    )
