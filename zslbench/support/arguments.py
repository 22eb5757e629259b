"""Lists as people type them."""

import os
import re
from collections.abc import Iterable
from typing import Any

from zslbench.errors import ZslbenchError

MOST_SEEDS = 10_000


def items(given: object) -> list[Any]:
    """One value, several, or comma-separated text, as a list. A path that exists may hold commas."""
    if isinstance(given, str):
        whole = [given] if "," in given and os.path.exists(given) else given.split(",")  # noqa: PTH110
        return [part.strip() for part in whole if part.strip()]
    if isinstance(given, Iterable) and not hasattr(
        given, "model_dump"
    ):  # a Protocol iterates over its fields
        return [item for part in given for item in items(part)]
    return [given]


def seed_list(given: int | str | Iterable[int]) -> list[int]:
    """Seeds from a number, several, or text such as "0-4,7"."""
    seeds: dict[int, None] = {}
    text = ",".join(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else given
    for part in items(str(text)) or [""]:
        match = re.fullmatch(r"(\d{1,18})(?:\s*-\s*(\d{1,18}))?", part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not span:
            raise ZslbenchError(
                f"Cannot read the seeds '{part}'. Give whole numbers from 0, as in 0-4 or 1,3."
            )
        if len(seeds) + len(span) > MOST_SEEDS:
            raise ZslbenchError(f"At most {MOST_SEEDS:,} seeds can be run by one command.")
        seeds |= dict.fromkeys(span)
    return list(seeds)


def split_options(text: str) -> tuple[str, dict[str, str]]:
    """Take NAME:key=value:key=value apart. The name may hold colons of its own, as FILE.py:Class does.

    Raises:
        ZslbenchError: If a key is given twice.
    """
    name, *pairs = re.split(r":(?=[^:=/\\]+=[^/\\]*$)", text)
    options: dict[str, str] = {}
    for pair in pairs:
        key, _, value = (part.strip() for part in pair.partition("="))
        if key in options:
            raise ZslbenchError(f"{text} gives '{key}' twice. Keep one.")
        options[key] = value
    return name.strip(), options
