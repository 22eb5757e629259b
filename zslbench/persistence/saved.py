"""What the group of one instance holds: a JSON document named "state", and arrays named by number."""

import json
from typing import Any

import h5py
from pydantic import BaseModel

from zslbench.data.limits import check_array
from zslbench.discovery.definition import CodeDigest
from zslbench.persistence.encoding import Node

FORMAT_VERSION = 2  # in version 1 the document is the attributes alone


class Part(BaseModel):
    """What is recorded of one Layer: its version, and a digest of its code if it declares none."""

    version: int = 0
    code: CodeDigest | None = None


class Saved(BaseModel):
    """The document.

    Attributes:
        settings: The method's settings.
        parts: One for each layer of its ancestry, the most basic first.
        declared: What its own `state` returned, if it has one.
        attributes: All of its attributes, or those that the declared state leaves out.
        bypassed: Whether it inherits a `state` that could not rebuild it, so that none was stored.
    """

    settings: dict[str, Any]
    parts: list[Part]
    declared: Node = None
    attributes: dict[str, Node]
    bypassed: bool = False

    @property
    def roots(self) -> list[Node]:
        """All the nodes, which may refer to each other's parts."""
        return [self.declared, *self.attributes.values()]

    @property
    def learned(self) -> dict[str, Node]:
        """The attributes, without the two that every method is given."""
        return {name: node for name, node in self.attributes.items() if name not in ("settings", "device")}


def read_document(group: h5py.Group) -> Any:
    """Return a group's JSON document, parsed."""
    return json.loads(read_array(group, "state").tobytes())


def read_array(group: h5py.Group, key: str | int) -> Any:
    """Return one of a group's arrays, unless it declares a size past the limit."""
    stored = group[str(key)]
    check_array(group.file.filename, stored.shape, stored.dtype.itemsize)
    return stored[()]
