"""Presets in files, as `zslbench tune` writes them, and which one a run takes."""

import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import tomli_w
from pydantic import BaseModel

from zslbench.data.task import Task
from zslbench.errors import ZslbenchError, listing, unknown
from zslbench.method import Selection
from zslbench.results.record import Tuning
from zslbench.results.store import Store
from zslbench.support.tomlfile import read_toml


class Preset(BaseModel):
    format_version: Literal[1] = 1
    name: str
    method: str | None = None  # None suits any method that has the settings
    base: str | None = None  # one of the method's own presets
    settings: dict[str, Any] = {}
    unset: list[str] = []  # the settings that are None, which TOML cannot write
    tuning: Tuning | None = None

    def values(self) -> dict[str, Any]:
        return self.settings | dict.fromkeys(self.unset)

    def selection(self, tasks: Sequence[Task]) -> Selection:
        """Tuning on any task but the first means that it was seen before its turn, or earlier ones after."""
        if not self.tuning or self.tuning.selection == "test":
            return "test" if self.tuning else "validation"
        later = any(task.training_mark() in self.tuning.marks for task in tasks[1:])
        return "revisited" if later else "validation"


def check_preset_name(name: str, taken: set[str]) -> None:
    if not re.fullmatch(r"\w[\w.+-]{0,79}", name) or name in taken or name.endswith(".toml"):
        raise ZslbenchError(
            f"'{name}' cannot name a new preset. Use letters, digits and -, and not {listing(taken)}."
        )


def save_preset(store: Store, preset: Preset, tuning: Tuning) -> Path:
    """One file for each method and data, in the folder of the preset's name."""
    mark = hashlib.sha256(repr((preset.method, tuning.marks)).encode()).hexdigest()[:6]
    stem = re.sub(r"\W+", "-", f"{preset.method}-{tuning.datasets[0]}")[:80]
    fields = preset.model_dump(exclude_none=True, exclude={"name"} if preset.unset else {"name", "unset"})
    text = tomli_w.dumps(fields | {"tuning": tuning.model_dump()})
    return store.write(Path("presets", preset.name, f"{stem}-{mark}.toml"), text.encode())


def find_presets(given: str, store: Store, own: set[str]) -> list[Preset]:
    """Those in a file, in a folder, or under a name in the results folder. `own` is for the message."""
    path, kept = Path(given).expanduser(), store.folder / "presets"
    if given.lower().endswith(".toml"):
        return [read_toml(path, Preset, name=path.parent.name if path.parent.parent == kept else path.stem)]
    for folder in (kept / given, path):
        if files := sorted(folder.glob("[!.]*.toml")):
            return [read_toml(file, Preset, name=folder.name) for file in files]
    raise unknown("preset", given, own | {folder.name for folder in kept.glob("[!.]*")})


def preset_for(presets: Sequence[Preset], method: str, tasks: Sequence[Task]) -> Preset:
    """The one tuned on these tasks, else on the first of them, else the method's only one."""
    name, own = presets[0].name, [preset for preset in presets if preset.method in (None, method)]
    marks = [task.training_mark() for task in tasks]
    for wanted in (marks, marks[:1]):
        if found := [preset for preset in own if preset.tuning and preset.tuning.marks == wanted]:
            return found[0]
    if len(own) == 1:
        return own[0]
    raise ZslbenchError(
        f"The preset '{name}' has no settings for {method} on {tasks[0].name}. "
        "Run `zslbench tune` for them, or give --preset one file."
    )
