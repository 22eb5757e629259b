"""Finds the semantic space that new classes belong to, or makes one."""

from collections.abc import Sequence

import numpy as np

from zslbench.data import names
from zslbench.data.checks import check_finite
from zslbench.data.encoders.choice import BACKBONE, TEXT_MODEL
from zslbench.data.limits import MOST_CLASSES
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import LabelSpace, Space, is_numbered
from zslbench.learning.survey import at_length_1
from zslbench.metrics.ranks import Floats
from zslbench.serving.material import Described, Material
from zslbench.serving.model_encoders import ModelEncoders, difference, text_part

CODE_WIDTH = 64
"""Of the vectors of classes that have no description."""

_UNDESCRIBED = {"class vectors": "none"}  # in the `about` of their space
_SAME_MEANING = 0.95  # the cosine between a class's two vectors, above which their columns mean the same


class Newcomers:
    """All classes of some material, by number: first those with rows, in the order of their labels.

    Args:
        labels: The model's classes.
        material: The material.

    Attributes:
        names: Each class's name.
        with_rows: How many of them have rows.
        table: What is known of the classes.

    Raises:
        ZslbenchError: If they are too many, or a vector is not finite.
    """

    def __init__(self, labels: LabelSpace, material: Material) -> None:
        self.labels, self.material, self.table = labels, material, material.classes
        listed = names.find(material.label_names, self.table.names)
        only_listed = sorted(set(range(len(self.table.names))).difference(listed))
        self.names = material.label_names + [self.table.names[row] for row in only_listed]
        self.with_rows = len(material.label_names)
        self._rows = {number: row for number, row in enumerate(listed + only_listed) if row is not None}
        if len(self.names) > MOST_CLASSES:
            raise ZslbenchError(f"A model takes at most {MOST_CLASSES:,} classes at a time.")
        if self.table.vectors is not None:
            check_finite("class vectors", self.table.vectors)

    @property
    def all_listed(self) -> bool:
        """Whether the table has every class."""
        return len(self._rows) == len(self.names)

    def describe_by(self, vectors: Floats) -> None:
        """Give the first classes these vectors, in place of the table."""
        self.table = Described(self.names[: len(vectors)], vectors)
        self._rows = {number: number for number in range(len(vectors))}

    def descriptions(self, number: int) -> Sequence[str]:
        """Return a class's texts, if it has any."""
        is_described = number in self._rows and self.table.descriptions
        return self.table.descriptions[self._rows[number]] if is_described else ()

    def vectors(self, space: Space) -> dict[int, Floats]:
        """Return the vector of each class that has one, with its attributes in a space's order."""
        vectors, given = self.table.vectors, list(self.table.attribute_names)
        if vectors is None:
            return {}
        if not space.same_space and given and space.attribute_names not in ([], given):
            vectors = vectors[:, names.join(space.attribute_names, given, "the table's columns")]
        return {number: vectors[row] for number, row in self._rows.items()}

    def namesakes(self, space: Space, called: Sequence[str] = ()) -> dict[int, int]:
        """Return the place of each class whose name a space has. `called` gives them other names."""
        places = names.find(called or self.names, [self.labels.names[number] for number in space.ids])
        return {number: place for number, place in enumerate(places) if place is not None}

    def places(self, space: Space) -> dict[int, int]:
        """Like `namesakes`, but a data set's class that has only a number must have the same vector too."""
        places = self.namesakes(space)
        if not self.material.digest:
            return places
        vectors = self.vectors(space)
        same = {
            number: place
            for number, place in places.items()
            if not is_numbered(self.names[number]) or is_alike(vectors[number], space.semantics[place])
        }
        return self.namesakes(space, [self.own_name(name) for name in self.names]) | same

    def own_name(self, name: str) -> str:
        """Return what a class is called if it has only a number, and another class has that number."""
        return f"{name} of {self.material.name}"


def chosen_space(newcomers: Newcomers, candidates: Sequence[Space], encoders: ModelEncoders) -> Space:
    """Return the candidate that some classes fit, or else add a space to the model.

    Raises:
        ZslbenchError: If several fit, or the classes were meant for one that they do not fit.
    """
    fitting = [space for space in candidates if _fits(newcomers, space)]
    if not fitting:
        _refuse_near_miss(newcomers, candidates)
        return _new_space(newcomers, encoders)
    known = [len(newcomers.places(space)) for space in fitting]
    if max(known):
        return fitting[known.index(max(known))]
    if newcomers.table.vectors is None:
        fitting = [space for space in fitting if TEXT_MODEL in space.about] or fitting
    if len(fitting) > 1 and not all(space.same_space for space in fitting):
        tasks = dict.fromkeys(source.name for source in newcomers.labels.sources if source.space in fitting)
        raise ZslbenchError(f"New classes belong to one task. Give --task, one of {listing(tasks)}.")
    return fitting[0]


def describe(space: Space) -> str:
    """Return what a space's classes are known by, as a phrase."""
    width = space.semantics.shape[1]
    if is_undescribed(space):
        return "their examples alone"
    if space.same_space:
        return f"vectors of {width} values in the features' own space"
    return f"texts, as vectors of {width} values" if TEXT_MODEL in space.about else f"{width} attributes"


def is_undescribed(space: Space) -> bool:
    """Return whether a space's classes are known by their examples alone."""
    return _UNDESCRIBED.items() <= space.about.items()


def is_alike(vector: Floats, other: Floats) -> bool:
    """Return whether two class vectors are equal but for rounding."""
    return bool(np.allclose(vector, other, 1e-3, 1e-4))


def _fits(newcomers: Newcomers, space: Space) -> bool:
    table, material = newcomers.table, newcomers.material
    if table.vectors is None:
        return True
    if (
        is_undescribed(space)
        or material.same_space not in (None, space.same_space)
        or table.vectors.shape[1] != space.semantics.shape[1]
        or difference(text_part(space.about), text_part(material.about))
    ):
        return False
    has_texts, brings_texts = TEXT_MODEL in space.about, TEXT_MODEL in material.about
    if space.same_space or (has_texts and brings_texts):
        return True
    if space.attribute_names and table.attribute_names:
        return None not in names.find(space.attribute_names, table.attribute_names)
    if not material.digest:  # a table was given for this model, while a data set may be about anything
        return True
    if (brings_texts and space.attribute_names) or (has_texts and table.attribute_names):
        return False
    return not _describes_otherwise(newcomers, space)


def _describes_otherwise(newcomers: Newcomers, space: Space) -> bool:
    """Whether unnamed columns mean something else, as the classes that both sides name can show."""
    shared = {
        n: place for n, place in newcomers.namesakes(space).items() if not is_numbered(newcomers.names[n])
    }
    if not shared:
        return False
    vectors = newcomers.vectors(space)
    ours, theirs = space.semantics[list(shared.values())], np.stack([vectors[number] for number in shared])
    return bool(np.median((at_length_1(ours) * at_length_1(theirs)).sum(axis=1)) < _SAME_MEANING)


def _refuse_near_miss(newcomers: Newcomers, candidates: Sequence[Space]) -> None:
    """A table that nearly fits, or that cannot stand alone, was meant for a space that the model has."""
    table = newcomers.table
    if table.vectors is None or not candidates:
        return
    stands_alone = newcomers.with_rows and newcomers.all_listed
    for space in candidates:
        found = names.find(space.attribute_names, table.attribute_names)
        is_near = 2 * found.count(None) < len(found) and not newcomers.material.digest
        if found and table.attribute_names and (is_near or not stands_alone):
            names.join(space.attribute_names, table.attribute_names, "the table's columns")
            names.join(table.attribute_names, space.attribute_names, "the model's attributes")
    if not stands_alone:
        known = " or by ".join(dict.fromkeys(map(describe, candidates)))
        raise ZslbenchError(
            f"The table has {table.vectors.shape[1]} attributes, and the model knows classes by {known}."
        )


def _new_space(newcomers: Newcomers, encoders: ModelEncoders) -> Space:
    material, spaces = newcomers.material, newcomers.labels.spaces
    key = material.name or "default"
    space = Space(
        f"{key} {len(spaces) + 1}" if any(other.key == key for other in spaces) else key,
        np.empty((0, 0), np.float32),
        attribute_names=list(newcomers.table.attribute_names),
        about=dict(material.about),
        same_space=bool(material.same_space),
        logit_scale=material.logit_scale or Data.logit_scale,
    )
    if newcomers.table.vectors is None:
        newcomers.describe_by(_first_vectors(newcomers, space, encoders))
    assert newcomers.table.vectors is not None
    space.semantics = np.empty((0, newcomers.table.vectors.shape[1]), np.float32)
    spaces.append(space)
    return space


def _first_vectors(newcomers: Newcomers, space: Space, encoders: ModelEncoders) -> Floats:
    """Embed a new model's classes, and record in their space how. Without a text model there are no vectors."""
    material = newcomers.material
    if BACKBONE in space.about or material.features is None:
        chosen = encoders.new(attributes=False)
        space.about |= chosen.backbone_about
        space.same_space = chosen.same_space
    elif encoders.choices.text_model:
        chosen = encoders.new_text_model()
    elif len(newcomers.names) > newcomers.with_rows or any(newcomers.table.descriptions) or space.same_space:
        raise ZslbenchError(
            "These features were made elsewhere, so no text model is known for their classes. Name one with "
            "--text-model, or give --classes a vector for each class."
        )
    else:
        space.about |= _UNDESCRIBED
        return np.empty((0, CODE_WIDTH), np.float32)
    descriptions = [newcomers.descriptions(number) for number in range(len(newcomers.names))]
    vectors = chosen.class_vectors(newcomers.names, descriptions)
    space.about |= chosen.text_about
    space.logit_scale = material.logit_scale or chosen.logit_scale
    encoders.keep(chosen, space.about)
    return vectors
