"""`zslbench plugin new`: a working package with a method, a data set and a protocol."""

import keyword
import re
import sys
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from zslbench.discovery.registry import Registry
from zslbench.errors import ZslbenchError
from zslbench.support.files import atomically

_FILES = {
    "pyproject.toml": "pyproject.toml",
    "README.md": "README.md",
    "entries.py": "src/{module}/__init__.py",
    "method.py": "src/{module}/method.py",
    "dataset.py": "src/{module}/dataset.py",
    "protocol.py": "src/{module}/protocol.py",
    "protocol.toml": "src/{module}/protocol.toml",
    "test_method.py": "tests/test_method.py",
}


def write_package(given: str, registry: Registry) -> tuple[Path, str]:
    """Write a package, and return its folder and its method's name.

    Args:
        given: That name, or a path that ends in it.
        registry: The installed plugins, whose names are taken.

    Raises:
        ZslbenchError: If the name cannot be used, or the folder holds something.
    """
    folder, name = Path(given), Path(given).name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9]*([-_][A-Za-z0-9]+)*", name) or len(name) > 60:
        raise ZslbenchError(
            f"'{name}' cannot name a package. Use letters, digits and -, and begin with a letter."
        )
    if folder.exists() and (folder.is_file() or any(folder.iterdir())):
        raise ZslbenchError(f"{folder} exists already. Choose another name.")
    if any(offer.entry.name.casefold() == name.casefold() for offer in registry.offers):
        raise ZslbenchError(f"'{name}' is the name of an installed plugin. Choose another.")
    package, module = name.lower(), name.lower().replace("-", "_")
    if keyword.iskeyword(module) or module in {"tests", *sys.stdlib_module_names} or _installed(module):
        package, module = f"{package}-zsl", f"{module}_zsl"  # so that installing it replaces nothing
    title = "".join(word[0].upper() + word[1:] for word in re.split("[-_]", name))
    values = {"name": name, "package": package, "module": module, "title": title}
    environment = Environment(undefined=StrictUndefined, keep_trailing_newline=True)
    with atomically(folder) as partial:
        for template, place in _FILES.items():
            text = (files("zslbench.kit") / "template" / f"{template}.jinja").read_text(encoding="utf-8")
            (path := partial / place.format(module=module)).parent.mkdir(parents=True, exist_ok=True)
            path.write_text(environment.from_string(text).render(values), encoding="utf-8")
    return folder, name


def _installed(module: str) -> bool:
    spec = find_spec(module)
    return bool(spec and spec.origin)
