"""Finds the semantic space that new classes belong to, and gives each class its place there."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from zslbench.data import names
from zslbench.data.checks import check_finite
from zslbench.data.encoders.choice import TEXT_MODEL
from zslbench.data.encoders.pair import Encoders
from zslbench.data.limits import MOST_CLASSES
from zslbench.dataset import Data
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import LabelSpace, Space, is_numbered
from zslbench.learning.survey import at_length_1, row_lengths
from zslbench.metrics.ranks import Floats, Ints
from zslbench.serving.material import Described, Material
from zslbench.serving.model_encoders import ModelEncoders, difference, text_part
from zslbench.serving.plausibility import check_vector_scale, foreign_directions

UNDESCRIBED = {"class vectors": "none"}
"""In the `about` of a space whose classes are known by their examples alone."""

_CODE_WIDTH = 64
_BACKGROUND = ("something", "an object", "an animal", "a plant", "a person", "a place", "food", "a vehicle")
_LEAD_OF_ESTIMATES = 3.0  # logits by which a vector estimated from examples favours them


@dataclass
class Placement:
    """Where some material's classes stand in a model, and what the user should be told of it."""

    # For each class, those with rows first and in the order of their labels.
    spaces: list[Space] = field(default_factory=list)
    places: list[int] = field(default_factory=list)
    described_anew: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


class Joiner:
    """Takes one material's classes into a label space, which it changes.

    Args:
        labels: The model's classes.
        material: The new ones.
        encoders: The model's.
        candidates: The spaces that they may join.
        trusted: Whether to skip the checks that go by the vectors' values.
    """

    def __init__(
        self,
        labels: LabelSpace,
        material: Material,
        encoders: ModelEncoders,
        candidates: Sequence[Space],
        trusted: bool,
    ) -> None:
        self._labels, self._material, self._encoders = labels, material, encoders
        self._candidates, self._trusted = candidates, trusted
        self._table, self._notes = material.classes, list[str]()
        # Each class's name, and its row in the table if it has one.
        listed = names.find(material.label_names, self._table.names)
        only_listed = sorted(set(range(len(self._table.names))).difference(listed))
        self._names = material.label_names + [self._table.names[row] for row in only_listed]
        self._rows = listed + only_listed

    def place(self, means: Floats | None) -> Placement:
        """Give every class a place. `means` has the mean row of each class with rows, if there are any.

        Raises:
            ZslbenchError: If a new class cannot be described as its space's are.
        """
        if len(self._names) > MOST_CLASSES:
            raise ZslbenchError(f"A model takes at most {MOST_CLASSES:,} classes at a time.")
        if self._table.vectors is not None:
            check_finite("class vectors", self._table.vectors)
        space = self._space()
        known = self._known_places(space)
        placement = Placement([space] * len(known), [-1 if place is None else place for place in known])
        self._find_in_other_spaces(placement)
        new = [number for number, place in enumerate(placement.places) if place < 0]
        given = self._given_vectors(space, placement)
        self._compare_with_known(space, placement, given)
        if new:
            vectors = self._vectors(space, new, given, means)
            places = space.add(self._identify(space, new), vectors.astype(np.float32))
            for number, place in zip(new, places.tolist(), strict=True):
                placement.places[number] = place
        if len(self._names) > len(self._material.label_names):
            self._add_background(space)
        placement.notes = self._notes
        return placement

    def _space(self) -> Space:
        """The one candidate that the classes fit, or a new space."""
        fitting = [space for space in self._candidates if self._fits(space)]
        if not fitting:
            return self._new_space()
        namesakes = [sum(place is not None for place in self._known_places(space)) for space in fitting]
        if not max(namesakes):
            if self._table.vectors is None:
                fitting = [space for space in fitting if TEXT_MODEL in space.about] or fitting
            if len(fitting) > 1 and not all(space.same_space for space in fitting):
                tasks = dict.fromkeys(s.name for s in self._labels.sources if s.space in fitting)
                raise ZslbenchError(f"New classes belong to one task. Give --task, one of {listing(tasks)}.")
            return fitting[0]
        return fitting[int(np.argmax(namesakes))]

    def _fits(self, space: Space) -> bool:
        table, material = self._table, self._material
        if table.vectors is None:
            return True
        if UNDESCRIBED.items() <= space.about.items() or material.same_space not in (None, space.same_space):
            return False
        if difference(text_part(space.about), text_part(material.about)):
            return False
        if table.vectors.shape[1] != space.semantics.shape[1]:
            return False
        if space.same_space:
            return True
        if space.attribute_names and table.attribute_names:
            return None not in names.find(space.attribute_names, table.attribute_names)
        ours, theirs = TEXT_MODEL in space.about, TEXT_MODEL in material.about
        if (theirs and space.attribute_names) or (material.digest and ours and table.attribute_names):
            return False
        return not (material.digest and self._describes_otherwise(space))

    def _describes_otherwise(self, space: Space) -> bool:
        """Whether unnamed columns mean something else, as the classes that both sides name can show."""
        assert self._table.vectors is not None
        if TEXT_MODEL in space.about and TEXT_MODEL in self._material.about:
            return False
        pairs = [
            (place, row)
            for name, place, row in zip(self._names, self._namesakes(space), self._rows, strict=True)
            if place is not None and row is not None and not is_numbered(name)
        ]
        if not pairs:
            return False
        places, rows = map(list, zip(*pairs, strict=True))
        cosines = (at_length_1(space.semantics[places]) * at_length_1(self._table.vectors[rows])).sum(axis=1)
        return bool(np.median(cosines) < 0.95)

    def _new_space(self) -> Space:
        material, table = self._material, self._table
        if self._candidates:
            self._refuse_near_miss()
        about = dict(material.about)
        if table.vectors is None:
            table = self._table = self._described_for_new_space(about)
        assert table.vectors is not None
        keys, key = {space.key for space in self._labels.spaces}, material.name or "examples"
        space = Space(
            key if key not in keys else f"{key} {len(keys) + 1}",
            np.empty((0, table.vectors.shape[1]), np.float32),
            attribute_names=list(table.attribute_names),
            about=about,
            same_space=bool(material.same_space),
            logit_scale=material.logit_scale or Data.logit_scale,
        )
        if self._labels.spaces:
            self._notes.append(
                "These class vectors are not of the kind that the model had, so they got a semantic space of their own."
            )
        self._labels.spaces.append(space)
        return space

    def _refuse_near_miss(self) -> None:
        """A table that nearly fits, or that comes without rows, was meant for a space that the model has."""
        table, has_rows = self._table, self._material.features is not None
        assert table.vectors is not None
        for space in self._candidates:
            found = names.find(space.attribute_names, table.attribute_names)
            if found and table.attribute_names and (2 * found.count(None) < len(found) or not has_rows):
                names.join(space.attribute_names, table.attribute_names, "the table's columns")
                names.join(table.attribute_names, space.attribute_names, "the model's attributes")
        if not has_rows or None in self._rows:
            known = (describe(space) for space in self._candidates)
            raise ZslbenchError(
                f"The table has {table.vectors.shape[1]} attributes, and the model knows classes by "
                f"{' or by '.join(dict.fromkeys(known))}."
            )

    def _described_for_new_space(self, about: dict[str, str]) -> Described:
        """Embed the classes, with the text model that reads the images if there is one. This fills `about`."""
        material, choices = self._material, self._encoders.choices
        is_extracted = "backbone" in about or material.features is None
        if not is_extracted and not choices.text_model:
            if (
                len(self._names) > len(material.label_names)
                or any(self._table.descriptions)
                or choices.same_space
            ):
                raise ZslbenchError(
                    "These features were made elsewhere, so no text model is known for their classes. Name one "
                    "with --text-model, or give --classes a vector for each class."
                )
            about |= UNDESCRIBED
            self._notes.append(
                "The classes have no descriptions, so the model knows them by their examples alone."
            )
            self._rows = [None] * len(self._names)
            return Described([], np.empty((0, _CODE_WIDTH), np.float32))
        if is_extracted:
            encoders = self._encoders.new(attributes=False)
            about |= encoders.backbone_about
            material.same_space = encoders.same_space
        else:
            encoders = self._encoders.new_text_model()
        vectors = encoders.class_vectors(self._names, [self._descriptions(row) for row in self._rows])
        about |= encoders.text_about
        material.logit_scale = material.logit_scale or encoders.logit_scale
        self._encoders.keep(encoders, about)
        self._rows = list(range(len(self._names)))
        return Described(self._names, vectors)

    def _namesakes(self, space: Space) -> list[int | None]:
        return names.find(self._names, [self._labels.names[number] for number in space.ids])

    def _known_places(self, space: Space) -> list[int | None]:
        """A data set's class that has only a number is the known one if it has its vector too."""
        places, vectors = self._namesakes(space), self._table.vectors
        if not self._material.digest or vectors is None:
            return places
        vectors = vectors[:, self._columns(space)]
        own = [f"{name} of {self._material.name}" for name in self._names]
        renamed = names.find(own, [self._labels.names[number] for number in space.ids])
        return [
            other
            if place is not None and is_numbered(name) and not _alike(vectors[row], space, place)
            else place
            for name, place, other, row in zip(self._names, places, renamed, self._rows, strict=True)
        ]

    def _find_in_other_spaces(self, placement: Placement) -> None:
        """Without vectors, a class that another space has is that space's."""
        if self._table.vectors is not None:
            return
        for space in self._candidates:
            for number, place in enumerate(self._namesakes(space)):
                if placement.places[number] < 0 and place is not None:
                    placement.spaces[number], placement.places[number] = space, place

    def _given_vectors(self, space: Space, placement: Placement) -> dict[int, Floats]:
        """The vectors of the classes that the table has, and of all new ones if texts can be embedded."""
        table = self._table
        if table.vectors is not None:
            listed = [number for number, row in enumerate(self._rows) if row is not None]
            vectors = table.vectors[[self._rows[number] for number in listed]][:, self._columns(space)]
            return dict(zip(listed, self._checked(space, vectors, listed), strict=True))
        wanted = [
            number
            for number, (row, place) in enumerate(zip(self._rows, placement.places, strict=True))
            if placement.spaces[number] is space and (place < 0 or self._descriptions(row))
        ]
        if not wanted or not self._reads_texts(space):
            return {}
        descriptions = [self._descriptions(self._rows[number]) for number in wanted]
        vectors = self._encoders.text_model(space).class_vectors(
            [self._names[n] for n in wanted], descriptions
        )
        return dict(zip(wanted, vectors, strict=True))

    def _reads_texts(self, space: Space) -> bool:
        """A shared space whose vectors were imported takes the text model that the user names."""
        if TEXT_MODEL not in space.about and space.same_space and self._encoders.choices.text_model:
            encoders = self._encoders.new_text_model()
            background = _background(encoders)
            if background.shape[1] != space.semantics.shape[1]:
                raise ZslbenchError(
                    f"The model knows classes by {describe(space)}, which that text model does not give."
                )
            self._checked(space, background, [])
            space.background = background
            space.about |= encoders.text_about
            self._encoders.keep(encoders, encoders.text_about)
        return TEXT_MODEL in space.about

    def _checked(self, space: Space, vectors: Floats, numbers: list[int]) -> Floats:
        if not len(space.ids) or not len(vectors):
            return vectors
        is_recorded = TEXT_MODEL in space.about and TEXT_MODEL in self._material.about
        if not space.same_space:
            if not self._trusted and not is_recorded:
                check_vector_scale(space, vectors, [self._names[number] for number in numbers])
            return vectors
        if not self._trusted and not is_recorded and (reason := foreign_directions(space.semantics, vectors)):
            raise ZslbenchError(
                f"The class vectors seem to come from another encoder than the model's: {reason}. "
                "If they do not, add --trust."
            )
        # Only their directions count, so they take the length of the others.
        factors = np.median(row_lengths(space.semantics)) / row_lengths(vectors).clip(1e-30)
        return vectors if np.allclose(factors, 1, atol=0.5) else vectors * factors[:, None]

    def _compare_with_known(self, space: Space, placement: Placement, given: Mapping[int, Floats]) -> None:
        """A class without examples takes a new description. One with examples was learned under its old one."""
        kept = []
        for number, vector in given.items():
            place = placement.places[number]
            if place < 0 or _alike(vector, space, place):
                continue
            if space.counts[place] or number < len(self._material.label_names):
                kept.append(self._names[number])
            else:
                space.semantics[place] = vector
                placement.described_anew.append(self._names[number])
        if kept and self._material.features is None:
            raise ZslbenchError(
                f"The model already has {listing(kept)}, described otherwise or on another scale. "
                "Describe new classes as the training data did, and give them new names."
            )
        if kept:
            self._notes.append(
                f"The model keeps its own description of {listing(kept)}, which differs from this one."
            )

    def _vectors(
        self, space: Space, new: list[int], given: Mapping[int, Floats], means: Floats | None
    ) -> Floats:
        lacking = [number for number in new if number not in given]
        without_rows = [number for number in lacking if number >= len(self._material.label_names)]
        is_undescribed = UNDESCRIBED.items() <= space.about.items()
        if without_rows or (lacking and not space.same_space and not is_undescribed):
            remedy = "examples of it" if is_undescribed else "--classes a table of the same kind"
            raise ZslbenchError(
                f"{listing(self._names[number] for number in without_rows or lacking)} would be new to this model, "
                f"which knows classes by {describe(space)}, not by text. Give {remedy}."
            )
        vectors = dict(given)
        if lacking and is_undescribed:
            vectors |= {number: _code(len(space.ids) + turn) for turn, number in enumerate(lacking)}
        elif lacking:
            assert means is not None
            neighbours = np.vstack([space.semantics, *given.values()])
            vectors |= dict(
                zip(lacking, _estimated(means[lacking], neighbours, space.logit_scale), strict=True)
            )
            self._notes.append(
                f"The model has no text model, so it estimated the vector of "
                f"{listing(self._names[number] for number in lacking)} from the examples."
            )
        return np.stack([vectors[number] for number in new])

    def _identify(self, space: Space, new: list[int]) -> Ints:
        taken = {names.plain(name) for name in self._labels.names}
        called = [self._names[number] for number in new]
        ids = self._labels.identify(
            [
                f"{name} of {self._material.name}"
                if is_numbered(name) and names.plain(name) in taken
                else name
                for name in called
            ]
        )
        if (clash := np.isin(ids, space.ids)).any():
            raise ZslbenchError(
                f"{listing(np.array(called)[clash])} could mean a class that the model has. Spell it as the model does."
            )
        return ids

    def _add_background(self, space: Space) -> None:
        if space.same_space and TEXT_MODEL in space.about and not len(space.background):
            space.background = _background(self._encoders.text_model(space))

    def _descriptions(self, row: int | None) -> Sequence[str]:
        return self._table.descriptions[row] if row is not None and self._table.descriptions else ()

    def _columns(self, space: Space) -> list[int] | slice:
        """The table's attributes in the space's order."""
        given = self._table.attribute_names
        if space.same_space or not given or not space.attribute_names or list(given) == space.attribute_names:
            return slice(None)
        return names.join(space.attribute_names, given, "the table's columns")


def describe(space: Space) -> str:
    """Return what a space's classes are known by, as a phrase."""
    width = space.semantics.shape[1]
    if UNDESCRIBED.items() <= space.about.items():
        return "their examples alone"
    if space.same_space:
        return f"vectors of {width} values in the features' own space"
    return f"texts, as vectors of {width} values" if TEXT_MODEL in space.about else f"{width} attributes"


def _alike(vector: Floats, space: Space, place: int) -> bool:
    return bool(np.allclose(vector, space.semantics[place], 1e-3, 1e-4))


def _background(encoders: Encoders) -> Floats:
    """Each word alone, since nobody need be warned if a small text model reads two of them alike."""
    return np.vstack([encoders.class_vectors([word]) for word in _BACKGROUND])


def _code(place: int) -> Floats:
    """A vector that tells a class from the others and says nothing about it, since every method needs one."""
    return at_length_1(np.random.default_rng(place).standard_normal((1, _CODE_WIDTH)))[0]  # type: ignore[no-any-return]


def _estimated(means: Floats, neighbours: Floats, logit_scale: float) -> Floats:
    """Vectors among the known ones: a blend of those that fit each class, moved a little towards its rows.

    The mean row itself would not do. Images lie far closer to each other than to any text, so it would win always.
    """
    means, directions = at_length_1(means), at_length_1(neighbours)
    logits = logit_scale * means @ directions.T
    blends = at_length_1(np.exp((logits - logits.max(axis=1, keepdims=True)) / 2) @ directions)
    shortfall = (logits.max(axis=1) + _LEAD_OF_ESTIMATES) / logit_scale - (blends * means).sum(axis=1)
    vectors = at_length_1(blends + shortfall.clip(0)[:, None] * means)
    return np.asarray(vectors * np.median(row_lengths(neighbours)))
