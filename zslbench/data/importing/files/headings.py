"""The words that head a table's columns. They only suggest a role, which the cells must then confirm."""

import re

CLASS_HEADINGS = (
    "label",
    "labels",
    "class",
    "classes",
    "class name",
    "class names",
    "classname",
    "label name",
    "category",
    "species",
    "target",
    "name",
    "names",
)
FILE_HEADINGS = ("file", "filename", "file name", "path", "filepath", "file path", "image", "image id")
ID_HEADINGS = (*FILE_HEADINGS, "id", "row", "row number", "index", "no", "nr", "number", "#", "unnamed 0")
DESCRIPTION_HEADINGS = ("description", "descriptions", "prompt", "prompts", "text")
REMARK_HEADINGS = ("note", "notes", "comment", "comments", "remark", "remarks")
KNOWN_HEADINGS = {*CLASS_HEADINGS, *ID_HEADINGS, *DESCRIPTION_HEADINGS, *REMARK_HEADINGS}


def heading_words(heading: str) -> str:
    """A heading as words in lower case, so that SampleID, sample_id and "Sample id" are alike."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading)
    return " ".join(re.findall(r"[^\W_]+|#", spaced.casefold()))


def names_an_id(heading: str) -> bool:
    """Whether a heading says that its column identifies something, as sample_id does."""
    words = heading_words(heading)
    return words in ID_HEADINGS or words.rpartition(" ")[2] in ("id", "ids", "idx", "index", "uid", "wnid")


def is_known(heading: str) -> bool:
    """Whether a cell reads like the heading of anything but data."""
    return heading_words(heading) in KNOWN_HEADINGS or names_an_id(heading)
