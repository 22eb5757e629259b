"""Commands in processes of their own, and the rows of a table."""

import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from time import perf_counter
from typing import NamedTuple


class Usage(NamedTuple):
    seconds: float
    peak: float  # GB
    private: float  # GB, without mapped files, which the system can drop


def python(arguments: list[str], folder: Path) -> Usage:
    began, peaks = perf_counter(), {"VmHWM": 0, "RssAnon": 0}
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen([sys.executable, *arguments], cwd=folder, stdout=log, stderr=log) as child,
    ):
        while child.returncode is None:
            for line in _status_lines(child.pid):
                key, _, value = line.partition(":")
                if key in peaks:
                    peaks[key] = max(peaks[key], int(value.split()[0]))
            with suppress(subprocess.TimeoutExpired):
                child.wait(0.02)
    if child.returncode:
        raise SystemExit(f"{arguments} failed: {(folder / 'log').read_text()[-2000:]}")
    return Usage(perf_counter() - began, *(kibibytes * 1024 / 1e9 for kibibytes in peaks.values()))


def _status_lines(process: int) -> list[str]:
    """Of a process and its children, since `run` does its work in one of those."""
    lines = []
    with suppress(OSError):  # one has just ended
        for number in [str(process), *Path(f"/proc/{process}/task/{process}/children").read_text().split()]:
            lines += Path(f"/proc/{number}/status").read_text().splitlines()
    return lines


def command(line: str, folder: Path) -> Usage:
    return python(["-m", "zslbench", *line.split()], folder)


def heading(*names: str) -> None:
    print()
    row(*names)
    row(*["---"] * len(names))


def row(*cells: str | float) -> None:
    texts = (cell if isinstance(cell, str) else f"{cell:.{2 if cell < 10 else 1}f}" for cell in cells)
    print(f"| {' | '.join(texts)} |", flush=True)
