"""Opens a text file in its own encoding."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TextIO

import charset_normalizer

from zslbench.data import limits
from zslbench.errors import ZslbenchError

Say = Callable[[str], None]
"""Is told, a sentence at a time, how a file was understood."""

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # in order of preference: any bytes are valid Windows-1252
_CODECS = {"utf_8": "utf-8-sig"}  # which skips a byte-order mark


def open_text(path: Path, say: Say) -> TextIO:
    """Open a file of UTF-8, UTF-16 or Windows-1252 text, with its line ends left as they are.

    Raises:
        ZslbenchError: If it is none of these, or is past the limit of size.
    """
    limits.check_file(path, limits.MOST_BYTES)
    with path.open("rb") as file:  # long runs of ASCII tell nothing, and would only fill the memory
        telling = b"".join(
            re.sub(rb"[\x01-\x7f]{999,}", b" ", part) for part in iter(lambda: file.read(1 << 22), b"")
        )
    # The library's own ranking needs prose. It takes a short list of names for Urdu, and "°C" for "Â°C".
    matches = charset_normalizer.from_bytes(
        telling, cp_isolation=_ENCODINGS, threshold=float("inf"), preemptive_behaviour=False
    )
    possible = [name for name in _ENCODINGS if any(name in match.could_be_from_charset for match in matches)]
    if not possible:
        raise ZslbenchError(f"{path} is not text in UTF-8, UTF-16 or Windows-1252. Save it as UTF-8.")
    if possible[0] == "cp1252":
        say(f"{path.name} is not UTF-8, and was read as Windows-1252.")
    return path.open(encoding=_CODECS.get(possible[0], possible[0]), newline="")
