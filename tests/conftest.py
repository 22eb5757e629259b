import json
import os
import subprocess
import sys

import pytest
from hypothesis import settings

from support import NEAREST, make_data, write_xlsa17

settings.register_profile("quick", max_examples=60, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    """Each test has a working folder of its own and none of the developer's defaults."""
    monkeypatch.chdir(tmp_path)
    for key in [key for key in os.environ if key.startswith("ZSLBENCH_")]:
        monkeypatch.delenv(key)
    monkeypatch.setenv("ZSLBENCH_DEVICE", "cpu")
    monkeypatch.setenv("ZSLBENCH_DATA", str(tmp_path / ".data"))
    return tmp_path


@pytest.fixture
def project(workspace):
    """Two data sets, A and B, and a method in nearest.py."""
    write_xlsa17(workspace / "A", make_data(0))
    write_xlsa17(workspace / "B", make_data(1, attributes=7))
    (workspace / "nearest.py").write_text(NEAREST)
    return workspace


@pytest.fixture
def cli():
    """Runs a command line in this process; `.data` is its output read as JSON, if asked for."""
    from click.testing import CliRunner

    from zslbench.cli import main

    def invoke(line, code=0):
        result = CliRunner().invoke(main, line.split(), catch_exceptions=False)
        assert result.exit_code == code, result.output
        if "--json" in line or "--format json" in line:
            result.data = json.loads(result.stdout) if result.stdout else None
        return result

    return invoke


@pytest.fixture
def process():
    """Runs a command line in a new process, with the working folder on the import path."""

    def invoke(line, code=0, python=()):
        command = [sys.executable, *python, "-m", "zslbench", *line.split()]
        result = subprocess.run(command, capture_output=True, text=True, check=False)
        assert result.returncode == code, result.stderr
        assert "Traceback" not in result.stderr
        return result

    return invoke
