"""Turns what the user named into methods, data sets and protocols."""

# Method and Dataset are passed here to be tested against, never to be instantiated.
# mypy: disable-error-code="type-abstract"

import inspect
from pathlib import Path
from pkgutil import resolve_name
from typing import NamedTuple, TypeVar

from zslbench.discovery.registry import Registry
from zslbench.discovery.userfile import import_file
from zslbench.errors import ZslbenchError, blamed, listing, unknown
from zslbench.method import Method, Settings
from zslbench.protocol import Protocol

T = TypeVar("T")
MethodSpec = str | type[Method]
ProtocolSpec = str | Path | Protocol


class NamedMethod(NamedTuple):
    name: str
    origin: str  # tells apart two methods of one name
    cls: type[Method]
    installed: bool


def find_method(spec: MethodSpec, registry: Registry) -> NamedMethod:
    if installed := isinstance(spec, str) and not names_file(spec):
        entry = registry.find("method", str(spec), "For a method of your own, write FILE.py:Class.")
        name, cls = entry.name, checked_subclass(load_target(entry.target), Method, entry.name)
    else:
        cls = (
            class_in_file(spec, Method)
            if isinstance(spec, str)
            else checked_subclass(spec, Method, str(spec))
        )
        name = cls.__name__
    if not isinstance(cls.settings, Settings):
        raise ZslbenchError(f"{name}.settings must be an instance of a subclass of zslbench.Settings.")
    file = getattr(inspect.getmodule(cls), "__file__", None)
    return NamedMethod(name, Path(file).name if file else cls.__module__, cls, installed)


def find_protocol(spec: ProtocolSpec, registry: Registry) -> Protocol:
    if isinstance(spec, Protocol):
        return spec
    if isinstance(spec, Path) or spec.lower().endswith(".toml"):
        return Protocol.read(Path(spec).expanduser())
    target = registry.find("protocol", spec, "For a protocol of your own, give its .toml file.").target
    if isinstance(target, Path) or str(target).endswith(".toml"):
        return Protocol.read(Path(str(target)))
    if not isinstance(protocol := load_target(target), Protocol):
        raise ZslbenchError(f"'{target}' is not a zslbench.Protocol.")
    return protocol


def names_file(spec: str) -> bool:
    return spec.endswith(".py") or spec.rpartition(":")[0].endswith(".py")


def class_in_file(spec: str, base: type[T]) -> type[T]:
    """The class in FILE.py:Class. The class may be left out if the file defines only one."""
    file, _, name = (spec, "", "") if spec.endswith(".py") else spec.rpartition(":")
    module = import_file(Path(file).expanduser())
    if name in vars(module):
        return checked_subclass(vars(module)[name], base, spec)
    own = {
        key: value
        for key, value in vars(module).items()
        if isinstance(value, type) and issubclass(value, base) and value.__module__ == module.__name__
    }
    if name:
        raise unknown(f"class in {file}:", name, own)
    if len(own) != 1:
        raise ZslbenchError(f"Write {file}:Class. Its {base.__name__} classes: {listing(own) or 'none'}.")
    return checked_subclass(own.popitem()[1], base, spec)


def load_target(target: object) -> object:
    with blamed(f"Cannot import {target}"):
        return resolve_name(str(target))


def checked_subclass(found: object, base: type[T], name: str) -> type[T]:
    if not (isinstance(found, type) and issubclass(found, base)):
        raise ZslbenchError(f"'{name}' is not a subclass of zslbench.{base.__name__}.")
    if missing := sorted(getattr(found, "__abstractmethods__", ())):
        raise ZslbenchError(f"'{name}' must define {listing(missing)}.")
    return found
