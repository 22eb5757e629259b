"""Classes that a saved model is told about only when it predicts."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.encoders.pretrained import TextEncoder
from zslbench.data.importing.assemble import class_text
from zslbench.data.importing.class_table import ClassTable
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import LabelSpace, Source, Space


def add_classes(labels: LabelSpace, source: Source, table: ClassTable, device: torch.device) -> None:
    """Add the table's other classes to a data set's, as unseen ones. Its own may be listed too, unchanged."""
    space, vectors = source.space, _vectors(source.space, table, device)
    known = names.find(table.names, [labels.names[number] for number in space.ids])
    described = table.attributes is not None or table.descriptions
    changed = [
        name
        for name, place, vector in zip(table.names, known, vectors, strict=True)
        if place is not None and described and not np.allclose(vector, space.semantics[place], 1e-3, 1e-4)
    ]
    if changed:
        raise ZslbenchError(
            f"The model already has {listing(changed)}, described otherwise or on another scale. "
            "Describe new classes as the training data did, and give them new names."
        )
    new = [row for row, place in enumerate(known) if place is None]
    new_names = [table.names[row] for row in new]
    _check_scale(np.vstack([space.semantics, vectors[new]]), len(space.semantics), new_names)
    source.places = np.r_[
        source.places, space.add(labels.identify(new_names), vectors[new].astype(np.float32))
    ]


def _vectors(data: Space, table: ClassTable, device: torch.device) -> NDArray[Any]:
    if table.attributes is None:
        if TextEncoder.role not in data.about:
            raise ZslbenchError(
                f"This model knows classes by {data.semantics.shape[1]} attributes, not by text. "
                "Give --classes a table of the same attributes."
            )
        return TextEncoder.recorded_in(data.about, device)(
            [class_text(table, row) for row in range(len(table.names))]
        )
    if (
        data.attribute_names
        and table.attribute_names
        and list(table.attribute_names) != list(data.attribute_names)
    ):
        names.join(table.attribute_names, data.attribute_names, "the model's attributes")
        return table.attributes[
            :, names.join(data.attribute_names, table.attribute_names, "the table's columns")
        ]
    if table.attributes.shape[1] != data.semantics.shape[1]:
        raise ZslbenchError(
            f"The table has {table.attributes.shape[1]} attributes, and the model {data.semantics.shape[1]}."
        )
    return table.attributes


def _check_scale(semantics: NDArray[Any], count: int, new_names: list[str]) -> None:
    """xlsa17's vectors have length 1 while the published tables are in percent: an easy pair to mix."""
    lengths = np.linalg.norm(semantics, axis=1)
    if len(off := np.flatnonzero(lengths[count:] > 10 * lengths[:count].max())):
        raise ZslbenchError(
            f"The attributes of {listing(new_names[row] for row in off)} are on another scale: the model's class "
            f"vectors have a length of {lengths[:count].max():.3g} at most. Scale them alike."
        )
