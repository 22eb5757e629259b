"""TOML files read into typed models."""

import tomllib
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from zslbench.errors import ZslbenchError, faults, unknown

M = TypeVar("M", bound=BaseModel)


def read_toml(path: Path, model: type[M], **defaults: object) -> M:
    """A key may be written in any letter case, with - for _, and in the singular or the plural."""
    try:
        written = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise ZslbenchError(f"Cannot read {path}: {error.strerror}. Check the path.") from error
    except ValueError as error:
        raise ZslbenchError(f"{path} is not valid TOML in UTF-8: {error}.") from error
    fields, values = {field.removesuffix("s"): field for field in model.model_fields}, {}
    for key, value in written.items():
        if not (field := fields.get(key.lower().replace("-", "_").removesuffix("s"))):
            raise unknown("key", key, model.model_fields, f"Correct it in {path}.")
        if field in values:
            raise ZslbenchError(f"{path} gives '{field}' twice. Keep one.")
        values[field] = value
    try:
        return model.model_validate(defaults | values)
    except ValidationError as error:
        raise ZslbenchError(f"{path}: {faults(error)}.") from error
