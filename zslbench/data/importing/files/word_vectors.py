"""GloVe and word2vec text files: a word and its numbers on each line, often for a whole language."""

from collections.abc import Sequence
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from zslbench.data import limits, names
from zslbench.data.importing.files.cells import NUMBER, first_lines, vector_width
from zslbench.data.importing.files.sniffing import Source
from zslbench.data.importing.files.text import Say, open_text
from zslbench.errors import ZslbenchError, listing


def read_word_vectors(
    source: Source, wanted: Sequence[str], say: Say
) -> tuple[list[str], NDArray[np.float64]] | None:
    """Read the vectors of some names. A name that is not in the file gets the mean of its words' vectors.

    Args:
        source: A text file.
        wanted: The names. Only their lines are parsed. If there are none, all lines are.
        say: Is told of each mean that is taken.

    Returns:
        The names that were found, in the file's order, and their vectors. None if it is another kind of file.

    Raises:
        ZslbenchError: If a wanted word stands twice, or its line is not a word and numbers.
    """
    with open_text(source.path, lambda _: None) as file:
        head = first_lines(file)
        if not (width := vector_width(head)):
            return None
        top = head[0].split()
        if len(top) == 2 and top[0].isdecimal() and top[1] == str(width):  # word2vec's header
            limits.check_matrix(f"vectors in {source}", (0, width))
            head[0] = ""
        elif len(top) <= width or not all(map(NUMBER.fullmatch, top[-width:])):
            return None  # a table with a header or a title
        forms = {names.plain(name) for name in wanted}
        forms |= {word for form in forms for word in form.split()}
        starts = {form[:1] for form in forms}
        vectors: dict[str, NDArray[np.float64]] = {}
        for number, line in enumerate(chain(head, file), start=1):
            if not line.strip() or (wanted and not _may_be_wanted(line, forms, starts)):
                continue
            word, *cells = line.strip().rsplit(None, width)
            if word in vectors:
                raise ZslbenchError(f"{source} needs one line for each class, but repeats '{word}'.")
            vectors[word] = _vector(cells, width, f"{source}, row {number}")
            limits.check_matrix(f"vectors in {source}", (len(vectors), width), limits.MOST_CLASSES)
    if wanted:
        vectors = _of_names(source, wanted, vectors, say)
    return list(vectors), np.array(list(vectors.values())).reshape(-1, width)


def _may_be_wanted(line: str, forms: set[str], starts: set[str]) -> bool:
    """Judged by the line's first word, which spares parsing the rest."""
    word = line.split(None, 1)[0]
    return (word[0].casefold()[0] in starts or not word[0].isalpha()) and names.plain(word) in forms


def _vector(cells: list[str], width: int, place: str) -> NDArray[np.float64]:
    try:
        return np.array(cells, np.float64).reshape(width)
    except ValueError as error:
        raise ZslbenchError(f"{place} is not a name followed by {width} numbers.") from error


def _of_names(
    source: Source, wanted: Sequence[str], vectors: dict[str, NDArray[np.float64]], say: Say
) -> dict[str, NDArray[np.float64]]:
    listed = list(vectors)
    position = {word: index for index, word in enumerate(listed)}
    parts: dict[str, list[int]] = {}
    for name, index in zip(wanted, names.find(wanted, listed), strict=True):
        if index is not None:
            parts[name] = [index]
        elif not any(name in group for group in names.alike(wanted)):
            found = [position.get(word, position.get(word.lower())) for word in names.words(name).split()]
            if None not in found:
                parts[name] = [index for index in found if index is not None]
    if averaged := [name for name, indices in parts.items() if len(indices) > 1]:
        say(f"{source.path.name} lacks {listing(averaged)}: each gets the mean of its words' vectors.")
    if len(parts) < len(set(wanted)):
        names.join([name for name in wanted if name not in parts], [], str(source))
    in_order = sorted(parts, key=lambda name: parts[name])
    return {name: np.mean([vectors[listed[index]] for index in parts[name]], axis=0) for name in in_order}
