"""The texts that stand for a class."""

import re
import unicodedata
from collections.abc import Sequence

from zslbench.errors import ZslbenchError

Descriptions = str | Sequence[str]

# A WordNet synset, a Wikidata item, a Freebase id, a numbered class such as class_07, or a long number.
_IDENTIFIER = re.compile(r"[a-z]{1,5}[ _-]?\d+|/?m[/_]\w{3,8}\d\w*|\d{3,}|0\d+", re.IGNORECASE)


def check_prompts(prompts: Sequence[str]) -> None:
    """Refuse a template that has no place for the class."""
    for prompt in prompts:
        if "{}" not in prompt:
            raise ZslbenchError(
                f"The prompt '{prompt}' needs {{}} where the class goes, as in 'a photo of a {{}}.'"
            )


def listed(descriptions: Descriptions) -> list[str]:
    """A class's descriptions, without the empty ones."""
    return [
        text for text in ([descriptions] if isinstance(descriptions, str) else descriptions) if text.strip()
    ]


def is_identifier(name: str) -> bool:
    """Whether a name is a code, such as n01440764, which means nothing to a text model."""
    return _IDENTIFIER.fullmatch(name.strip()) is not None


def as_words(name: str) -> str:
    """A class name as one would write it: 001.Black_footed_Albatross and killer+whale get spaces, C++ stays."""
    words = re.sub(r"_|(?<=\w)\+(?=\w)", " ", _unnumbered(name))
    return " ".join(words.split()) or name


def as_lower_case_words(name: str) -> str:
    """A class name as it was embedded for the data sets that record no digest."""
    return re.sub(r"[\s+_:-]+", " ", _unnumbered(name)).strip(" .").casefold() or name


def _unnumbered(name: str) -> str:
    return re.sub(r"^\d+\.(?=\D)", "", unicodedata.normalize("NFC", name).strip())
