"""The texts that stand for a class."""

import re
import unicodedata
from collections.abc import Sequence

from zslbench.errors import ZslbenchError

Descriptions = str | Sequence[str]


def check_prompts(prompts: Sequence[str]) -> None:
    """Refuse a template that has no place for the class."""
    for prompt in prompts:
        if "{}" not in prompt:
            raise ZslbenchError(
                f"The prompt '{prompt}' needs {{}} where the class goes: 'a photo of a {{}}.'"
            )


def listed(descriptions: Descriptions) -> list[str]:
    """A class's descriptions, without the empty ones."""
    texts = [descriptions] if isinstance(descriptions, str) else descriptions
    return [text for text in texts if text.strip()]


def as_lower_case_words(name: str) -> str:
    """A class name as it was embedded for the data sets that record no digest: without case or signs."""
    name = re.sub(r"^\d+\.(?=\D)", "", unicodedata.normalize("NFC", name).strip())
    return re.sub(r"[\s+_:-]+", " ", name).strip(" .").casefold() or name
