"""The hooks through which a package adds methods, data sets, protocols and encoders.

A plugin is a module in the entry-point group `zslbench`. Every command imports it, so it should
import nothing heavy: its hooks return entries, whose targets are loaded on use.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

import pluggy

GROUP = "zslbench"
hookspec = pluggy.HookspecMarker(GROUP)
hookimpl = pluggy.HookimplMarker(GROUP)


@dataclass(frozen=True)
class Entry:
    """A name, where to find the thing, and one line about it."""

    name: str
    target: str | Path | tuple[str, ...]
    summary: str = ""


@hookspec
def zslbench_methods() -> Iterable[Entry]:
    """Each target is "module:Class", a subclass of Method."""
    return ()


@hookspec
def zslbench_datasets() -> Iterable[Entry]:
    """Each target is "module:Class", a subclass of Dataset, or a tuple of names that make a sequence."""
    return ()


@hookspec
def zslbench_protocols() -> Iterable[Entry]:
    """Each target is the Path of a TOML file, or "module:name" of a Protocol."""
    return ()


@hookspec
def zslbench_encoders() -> Iterable[Entry]:
    """Each target is "module:Class", a subclass of Encoder, which --backbone and --text-model then name."""
    return ()
