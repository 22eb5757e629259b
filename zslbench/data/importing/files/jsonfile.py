"""JSON and JSON Lines, as a table or as named arrays."""

import json
from collections import Counter
from typing import Any

import numpy as np

from zslbench.data import limits
from zslbench.data.importing.files.bundle import Bundle, Entry
from zslbench.data.importing.files.cells import Line
from zslbench.data.importing.files.headings import CLASS_HEADINGS, heading_words
from zslbench.data.importing.files.sniffing import Source
from zslbench.data.importing.files.text import Say, open_text
from zslbench.errors import ZslbenchError, listing


def read_json(source: Source, say: Say, pair: tuple[str, str]) -> Bundle | list[Line]:
    """A file's arrays, or the rows of the table that it holds, header first.

    Args:
        source: The file.
        say: Is told how it was understood.
        pair: The headings to give the keys and the values of an object such as {"1.jpg": "zebra"}.

    Raises:
        ZslbenchError: If it is not JSON, repeats a key, or holds neither arrays nor a table.
    """
    if (value := _parsed(source, say)) in ({}, [], [{}]):
        raise ZslbenchError(f"{source.path} is empty.")
    if isinstance(value, dict):
        part = source.part or next((key for key in ("id2label", *value) if _is_wrapper(value, key)), "")
        if part and part not in value:
            raise ZslbenchError(f"{source.path} holds {listing(value)}, but no '{part}'.")
        if part and (isinstance(value[part], dict) or _are_records(value[part])):
            value = value[part]
    if (records := _records(value, pair)) is None:
        arrays = value if isinstance(value, dict) else {"": value}
        return Bundle(source, {key: _entry(source, key, item) for key, item in arrays.items()})
    flat = [_flat(record) for record in records]
    headings = list(dict.fromkeys(key for record in flat for key in record))
    rows = [headings, *([record.get(key, "") for key in headings] for record in flat)]
    return [(number, cells) for number, cells in enumerate(rows) if any(cells)]


def _parsed(source: Source, say: Say) -> Any:
    def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            repeated = [key for key, count in Counter(key for key, _ in pairs).items() if count > 1]
            raise ZslbenchError(f"{source.path} has the key {listing(map(repr, repeated))} more than once.")
        return found

    limits.check_file(source.path, limits.MOST_JSON_BYTES)
    with open_text(source.path, say) as file:
        text = file.read()
    try:
        if source.path.suffix.lower() == ".jsonl":
            return [
                json.loads(line, object_pairs_hook=without_repeats)
                for line in text.split("\n")
                if line.strip()
            ]
        return json.loads(text, object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise ZslbenchError(f"{source.path} is not valid JSON: {error}.") from error


def _is_wrapper(value: dict[str, Any], key: str) -> bool:
    """Whether the table is one level down, as in {"classes": {...}} or a Hugging Face config."""
    return key in value and (key == "id2label" or (len(value) == 1 and heading_words(key) in CLASS_HEADINGS))


def _are_records(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, dict) for item in value)


def _records(value: Any, pair: tuple[str, str]) -> list[dict[str, Any]] | None:
    """A table's rows, from any of the ways in which JSON holds one; None if it holds arrays."""
    if not isinstance(value, dict):
        return value if _are_records(value) else None
    items = list(value.values())
    if not any(isinstance(item, dict | list) for item in items):
        return [dict(zip(pair, both, strict=True)) for both in value.items()]
    by_column = any(heading_words(key) in CLASS_HEADINGS for key in value)
    if _are_records(items):
        if by_column and all(key.isdecimal() for key in items[0]):  # pandas' default
            return [{key: column.get(row) for key, column in value.items()} for row in items[0]]
        return [{"" if key.isdecimal() else pair[0]: key} | record for key, record in value.items()]
    are_lists = all(isinstance(item, list) and item and not isinstance(item[0], list) for item in items)
    if by_column and are_lists and len(items) > 1 and len({len(item) for item in items}) == 1:
        return [dict(zip(value, row, strict=True)) for row in zip(*items, strict=True)]
    return None


def _flat(record: dict[str, Any]) -> dict[str, str]:
    """A record's cells. A list, such as an embedding, takes a column for each item."""
    cells: dict[str, str] = {}
    for key, item in record.items():
        if isinstance(item, list):
            cells |= _flat({f"{key} {index}": inner for index, inner in enumerate(item, start=1)})
        elif isinstance(item, dict):
            cells |= _flat(
                {inner if inner not in record else f"{key} {inner}": v for inner, v in item.items()}
            )
        else:
            cells[key] = "" if item is None else str(item).strip()
    return cells


def _entry(source: Source, key: str, item: Any) -> Entry:
    def refuse() -> None:
        place = f"'{key}' in {source.path}" if key else source.path
        raise ZslbenchError(f"{place} must be a list of text or numbers, or a list of lists of one length.")

    try:
        array = np.array(item)
    except ValueError:
        return Entry((), False, refuse)
    return Entry((), False, refuse) if array.dtype.hasobject else Entry.of(array)
