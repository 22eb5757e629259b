"""Which classes a file may hold instances of.

A file never chooses what code runs. It can only name a class that is already imported, from torch.nn,
zslbench or the method's own packages. A blank instance is made, and its attributes are filled in.
"""

import inspect
import sys

import torch

from zslbench import training
from zslbench.method import Method

OWN_MODULE = ""  # stands for the method's module, whose name depends on where its file lies


def address(cls: type, method: type[Method]) -> tuple[str, str]:
    """Return the module and the name under which a file refers to a class."""
    if cls.__module__ == method.__module__:
        return OWN_MODULE, cls.__name__
    if cls.__module__.startswith("zslbench.training."):
        return "zslbench.training", cls.__name__
    return cls.__module__, cls.__name__


def find_class(module: str, name: str, method: type[Method]) -> type | None:
    """Return the class at an address, or None unless it is trusted and is made without running code.

    Args:
        module: The module that the file names. Any in `zslbench.training` means the package itself, so
            that its classes can move.
        name: The class's name in it.
        method: The method that is being saved or loaded.
    """
    if module.split(".")[:2] == ["zslbench", "training"]:
        found = vars(training).get(name)
        return found if isinstance(found, type) else None
    module = module or method.__module__
    found = vars(sys.modules[module]).get(name) if module in sys.modules else None
    if not isinstance(found, type) or found.__module__ != module or hasattr(found, "__del__"):
        return None
    packages = {cls.__module__.partition(".")[0] for cls in method.__mro__ if issubclass(cls, Method)}
    trusted = (
        module.partition(".")[0] in packages - {"zslbench"}
        or module.startswith(("torch.nn.modules.", "zslbench.method", "zslbench_plugins."))
        or issubclass(found, torch.nn.Module)
    )
    plain = inspect.getattr_static(found, "__new__") is object.__new__ or hasattr(found, "_fields")
    return found if trusted and plain else None
