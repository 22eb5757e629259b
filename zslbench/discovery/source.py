"""A digest of all the code that could change a run's results."""

import hashlib
import sys
from functools import reduce
from pathlib import Path

from zslbench.discovery.modules import imported_sources, is_local, locate

_ALWAYS = ("zslbench.model", "zslbench.protocol")


def source_digest(cls: type) -> str:
    """Digest a method's or a protocol's code together with the code that evaluates it.

    It follows imports through the packages of the class and its bases, zslbench's own, and whatever is
    not an installed library. No file determines a class from a notebook, a script or a function, so the
    values that its code can read count too, as they are now: call this once for all of its seeds.

    Args:
        cls: Any class.

    Returns:
        Sixteen hexadecimal digits. They never recur if the class reads a value that cannot be looked into.
    """
    classes = [base for base in cls.__mro__ if base is cls or _is_plugin_class(base) or _is_users(base)]
    evaluation = (Path(__file__).parents[1] / "evaluation").glob("*.py")
    modules = {*_ALWAYS, *(f"zslbench.evaluation.{path.stem}" for path in evaluation)}
    modules |= {base.__module__ for base in classes}
    packages = {name.partition(".")[0] for name in modules}
    digest = hashlib.sha256(cls.__qualname__.encode())
    if not all(map(_is_determined_by_file, classes)):
        from zslbench.discovery.definition import value_digest  # it imports torch

        values, used = value_digest(cls)
        digest.update(values.encode())
        modules |= used

    def follows(package: str) -> bool:
        return package in packages or package.startswith("zslbench") or is_local(package)

    for part in sorted(hashlib.sha256(source).digest() for _, source in imported_sources(modules, follows)):
        digest.update(part)
    return digest.hexdigest()[:16]


def _is_plugin_class(cls: type) -> bool:
    """Whether a class is one of zslbench's, or derives from one."""
    return any(base.__module__.partition(".")[0] == "zslbench" for base in cls.__mro__)


def _is_users(cls: type) -> bool:
    return is_local(cls.__module__.partition(".")[0])


def _is_determined_by_file(cls: type) -> bool:
    """A script's globals may come from its arguments, and a function's class from the function's."""
    if cls.__module__ == "__main__" or not locate(cls.__module__):
        return False
    module = sys.modules.get(cls.__module__)
    found = reduce(lambda scope, name: getattr(scope, name, None), cls.__qualname__.split("."), module)
    # A file that has been imported afresh holds a new class of the same name.
    return getattr(found, "__qualname__", None) == cls.__qualname__
