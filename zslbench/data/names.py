"""Joins by class name, however each file spells it. Names that differ are never joined to the same one."""

import difflib
import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from zslbench.errors import ZslbenchError, listing

_NUMBERING = re.compile(r"^\d+\.(?=\D)")  # CUB's 001.
_BETWEEN_WORDS = re.compile(
    r"""(?<=[^\W\d_]{2})\+(?=[^\W_])     # AwA's giant+panda, but not C++ or CD4+CD8
      | (?<=[^\W_])-(?=[^\W_])           # red-winged, but not A- or -1
      | (?<=[\s_])-(?=[\s_])             # a dash on its own
      | [\s_:]""",
    re.VERBOSE,
)
_IDENTIFIER = re.compile(r"[-+]?[\d.]+|[a-z]{0,3}[ _-]?\d{4,}|/[mg]/\w+|(class|label|id|c)[ _-]?\d+", re.I)


def words(name: str) -> str:
    """A name without CUB's numbering and with single spaces between its words. Signs stay, as in A+."""
    name = _NUMBERING.sub("", unicodedata.normalize("NFC", name).strip())
    return " ".join(_BETWEEN_WORDS.sub(" ", name).split()).strip(" .") or name


def plain(name: str) -> str:
    """The form in which two spellings of a name are compared: its `words`, without letter case."""
    return words(name).casefold()


def is_identifier(name: str) -> bool:
    """Whether a name is a number or a code, such as 17, class_3 or n02084071, which means nothing as text."""
    return bool(_IDENTIFIER.fullmatch(name.strip()))


def alike(names: Iterable[str]) -> list[list[str]]:
    """The groups of different names that have the same plain form."""
    spellings = defaultdict(list)
    for name in dict.fromkeys(names):
        spellings[plain(name)].append(name)
    return [group for group in spellings.values() if len(group) > 1]


def find(wanted: Sequence[str], known: Sequence[str]) -> list[int | None]:
    """Look names up, one to one.

    A name is found by its exact spelling. Failing that it is found by its plain form, if no other wanted
    name and only one known name has that form.

    Args:
        wanted: The names to look up. They may repeat.
        known: Where to look. A name that stands there twice is not found, since it could mean either.

    Returns:
        Each wanted name's position in `known`, or None.
    """
    exact = _only_positions(known)
    found = {name: exact.get(name) for name in wanted}
    if None in found.values():
        loose = _only_positions([plain(name) for name in known])
        forms = {name: plain(name) for name in found}
        claims = Counter(forms.values())
        for name, form in forms.items():
            if found[name] is None and claims[form] == 1:
                found[name] = loose.get(form)
    return [found[name] for name in wanted]


def join(wanted: Sequence[str], known: Sequence[str], where: str) -> list[int]:
    """Like `find`, but every name must be found.

    Args:
        wanted: The names to look up.
        known: Where to look.
        where: What to call `known` in an error.

    Returns:
        Each wanted name's position in `known`.

    Raises:
        ZslbenchError: If a name is ambiguous, or is missing. Near matches are listed.
    """
    found = find(wanted, known)
    missing = list(dict.fromkeys(name for name, index in zip(wanted, found, strict=True) if index is None))
    if not missing:
        return [index for index in found if index is not None]
    spellings = defaultdict(list)
    for name in known:
        spellings[plain(name)].append(name)
    for name in missing:
        candidates = spellings.get(plain(name), [])
        if len(candidates) > 1:
            raise ZslbenchError(
                f"'{name}' could mean any of {listing(map(repr, candidates))} in {where}. "
                "Give each class a name of its own, and spell it exactly."
            )
        if candidates:
            rivals = [other for other in dict.fromkeys(wanted) if plain(other) == plain(name)]
            raise ZslbenchError(
                f"{listing(map(repr, rivals))} differ, but all resemble '{candidates[0]}' in {where}. "
                "Spell them alike if they are one class, or else add what is missing."
            )
    said = [f"'{name}'{_suggestion(name, spellings)}" for name in missing[:8]] + missing[8:]
    raise ZslbenchError(f"Not in {where}: {listing(said)}. Correct the spelling, or add what is missing.")


def _only_positions(names: Sequence[str]) -> dict[str, int]:
    """The position of each name that occurs once."""
    counts = Counter(names)
    return {name: index for index, name in enumerate(names) if counts[name] == 1}


def _suggestion(name: str, spellings: dict[str, list[str]]) -> str:
    near = difflib.get_close_matches(plain(name), spellings, n=1)
    return f" (did you mean '{spellings[near[0]][0]}'?)" if near else ""
