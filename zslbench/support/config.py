"""Defaults from ZSLBENCH_* variables, else from zslbench.toml in the working folder."""

import os
from pathlib import Path

import platformdirs
from pydantic import BaseModel

from zslbench.support.tomlfile import read_toml


class Config(BaseModel):
    """The defaults of the options that every command shares."""

    device: str = "auto"
    dataset: str | list[str] = "glyphs"
    results: str = "results"
    data: str = ""


def read_config() -> Config:
    """Return the defaults as they are now. Raises ZslbenchError if zslbench.toml is wrong."""
    file = Path("zslbench.toml")
    config = read_toml(file, Config) if file.exists() else Config()
    variables = {key: os.environ.get(f"ZSLBENCH_{key.upper()}") for key in Config.model_fields}
    return config.model_copy(update={key: value for key, value in variables.items() if value})


def results_folder(given: str | Path | None) -> Path:
    """Return the folder that was given, or else the configured one."""
    return Path(given or read_config().results).expanduser()


def data_folder() -> Path:
    """Where data sets are kept by name, and converted copies of those given by path."""
    return Path(read_config().data or platformdirs.user_data_dir("zslbench")).expanduser()
