"""Gives each class of some material its place in a model, and each new one its vector."""

from collections.abc import Mapping, Sequence

import numpy as np

from zslbench.data import names
from zslbench.data.encoders.choice import TEXT_MODEL
from zslbench.data.encoders.pair import Encoders
from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import Space, is_numbered
from zslbench.learning.survey import at_length_1, row_lengths
from zslbench.metrics.ranks import Floats, Ints
from zslbench.serving.model_encoders import ModelEncoders
from zslbench.serving.plausibility import check_vector_scale, foreign_directions
from zslbench.serving.spaces import CODE_WIDTH, Newcomers, chosen_space, describe, is_alike, is_undescribed

_BACKGROUND = ("something", "an object", "an animal", "a plant", "a person", "a place", "food", "a vehicle")
_LEAD_OF_ESTIMATES = 3.0  # logits by which a vector estimated from examples favours them
_ROWS_OF_ESTIMATES = 2048


class Placement:
    """Takes classes into a model's label space, which it changes.

    Args:
        newcomers: The classes.
        candidates: The spaces that they may join.
        encoders: The model's.
        trust: Whether to skip the checks that go by the vectors' values.

    Attributes:
        spaces: Each class's space.
        places: Its place there.
        described_anew: The classes without examples that took a new vector.
        notes: What the user should be told.

    Raises:
        ZslbenchError: If a new class cannot be described as the others of its space are.
    """

    def __init__(
        self, newcomers: Newcomers, candidates: Sequence[Space], encoders: ModelEncoders, trust: bool
    ) -> None:
        self._newcomers, self._encoders, self._trust = newcomers, encoders, trust
        self._space = space = chosen_space(newcomers, candidates, encoders)
        self.described_anew, self.notes = list[str](), list[str]()
        if not len(space.ids) and len(newcomers.labels.spaces) > 1:
            self.notes.append(
                "The class vectors are not of the model's kind, so they got a semantic space of their own."
            )
        elif not len(space.ids) and is_undescribed(space):
            self.notes.append(
                "The classes have no descriptions, so the model knows them by their examples alone."
            )

        count, known = len(newcomers.names), newcomers.places(space)
        self.spaces, self.places = [space] * count, np.full(count, -1)
        self.places[list(known)] = list(known.values())
        if newcomers.table.vectors is None:
            self._find_in_other_spaces(candidates)
        given = self._checked(newcomers.vectors(space)) or self._embedded()
        self._compare_with_known(given)
        if new := np.flatnonzero(self.places < 0).tolist():
            vectors = given | self._made_up([number for number in new if number not in given], given)
            stacked = np.array([vectors[number] for number in new], np.float32)
            self.places[new] = space.add(self._identified(new), stacked)
        needs_background = space.same_space and TEXT_MODEL in space.about and not len(space.background)
        is_new_model = not candidates and not newcomers.material.digest  # its text model is loaded already
        if needs_background and (count > newcomers.with_rows or is_new_model):
            space.background = _background(encoders.text_model(space))

    @property
    def ids(self) -> Ints:
        """Each class's id."""
        return np.array([space.ids[place] for space, place in zip(self.spaces, self.places, strict=True)])

    def _find_in_other_spaces(self, candidates: Sequence[Space]) -> None:
        for space in candidates:
            for number, place in self._newcomers.namesakes(space).items():
                if self.places[number] < 0:
                    self.spaces[number], self.places[number] = space, place

    def _checked(self, given: dict[int, Floats]) -> dict[int, Floats]:
        """The table's vectors, once they are known to be of the space's kind."""
        space = self._space
        is_recorded = TEXT_MODEL in space.about and TEXT_MODEL in self._newcomers.material.about
        if not given or not len(space.ids) or is_recorded:
            return given
        vectors = np.stack(list(given.values()))
        if not space.same_space:
            if not self._trust:
                check_vector_scale(space, vectors, self._names(list(given)))
            return given
        self._check_directions(vectors)
        # Only their directions count here, so any of another length take that of the others.
        factors = np.median(row_lengths(space.semantics)) / row_lengths(vectors).clip(1e-30)
        return (
            given
            if np.allclose(factors, 1, atol=0.5)
            else dict(zip(given, vectors * factors[:, None], strict=True))
        )

    def _check_directions(self, vectors: Floats) -> None:
        if not self._trust and (reason := foreign_directions(self._space.semantics, vectors)):
            raise ZslbenchError(
                f"The class vectors seem to come from another encoder than the model's: {reason}. "
                "If they do not, add --trust."
            )

    def _embedded(self) -> dict[int, Floats]:
        """The vectors of the classes that are new or come with a description, if the space has a text model."""
        newcomers, space = self._newcomers, self._space
        wanted = [
            number
            for number, place in enumerate(self.places)
            if self.spaces[number] is space and (place < 0 or newcomers.descriptions(number))
        ]
        if (
            wanted
            and TEXT_MODEL not in space.about
            and space.same_space
            and self._encoders.choices.text_model
        ):
            self._adopt_text_model()
        if not wanted or TEXT_MODEL not in space.about:
            return {}
        descriptions = [newcomers.descriptions(number) for number in wanted]
        vectors = self._encoders.text_model(space).class_vectors(self._names(wanted), descriptions)
        return dict(zip(wanted, vectors, strict=True))

    def _adopt_text_model(self) -> None:
        """A shared space whose vectors were imported takes the text model that the user names."""
        space, named = self._space, self._encoders.new_text_model()
        space.background = _background(named)
        if space.background.shape[1] != space.semantics.shape[1]:
            raise ZslbenchError(
                f"The model knows classes by {describe(space)}, which that text model does not give."
            )
        self._check_directions(space.background)
        space.about |= named.text_about
        self._encoders.keep(named, named.text_about)

    def _compare_with_known(self, given: Mapping[int, Floats]) -> None:
        """A class without examples takes a new description. One with examples was learned under its old one."""
        space, kept = self._space, []
        for number, vector in given.items():
            place = self.places[number]
            if place < 0 or is_alike(vector, space.semantics[place]):
                continue
            if space.counts[place] or number < self._newcomers.with_rows:
                kept.append(number)
            else:
                space.semantics[place] = vector
                self.described_anew += self._names([number])
        if kept and not self._newcomers.with_rows:
            raise ZslbenchError(
                f"The model already has {listing(self._names(kept))}, described otherwise or on another scale. "
                "Describe new classes as the training data did, and give them new names."
            )
        if kept:
            self.notes.append(
                f"The model keeps its own description of {listing(self._names(kept))}, which differs."
            )

    def _made_up(self, lacking: list[int], given: Mapping[int, Floats]) -> dict[int, Floats]:
        """Vectors for new classes that have only examples, since every method needs one."""
        space, material = self._space, self._newcomers.material
        without_rows = [number for number in lacking if number >= self._newcomers.with_rows]
        if without_rows or (lacking and not space.same_space and not is_undescribed(space)):
            remedy = "examples of it" if is_undescribed(space) else "--classes a table of the same kind"
            raise ZslbenchError(
                f"{listing(self._names(without_rows or lacking))} would be new to this model, which knows classes by "
                f"{describe(space)}, not by text. Give {remedy}."
            )
        if not lacking or material.features is None:
            return {}
        if is_undescribed(space):
            return {number: _code(place) for place, number in enumerate(lacking, len(space.ids))}
        rows = (np.flatnonzero(material.labels == number)[:_ROWS_OF_ESTIMATES] for number in lacking)
        means = np.stack([at_length_1(material.features[of_class]).mean(axis=0) for of_class in rows])
        vectors = _estimated(means, np.vstack([space.semantics, *given.values()]), space.logit_scale)
        self.notes.append(
            f"The model has no text model, so it estimated the vector of {listing(self._names(lacking))} from examples."
        )
        return dict(zip(lacking, vectors, strict=True))

    def _identified(self, new: list[int]) -> Ints:
        newcomers, called = self._newcomers, self._names(new)
        taken = {names.plain(name) for name in newcomers.labels.names}
        ids = newcomers.labels.identify(
            [
                newcomers.own_name(name) if is_numbered(name) and names.plain(name) in taken else name
                for name in called
            ]
        )
        if (is_known := np.isin(ids, self._space.ids)).any():
            raise ZslbenchError(
                f"{listing(np.array(called)[is_known])} could mean a class of the model's. Spell it as that is."
            )
        return ids

    def _names(self, numbers: list[int]) -> list[str]:
        return [self._newcomers.names[number] for number in numbers]


def _background(encoders: Encoders) -> Floats:
    """Each word alone, since nobody need be warned if a small text model reads two of them alike."""
    return np.vstack([encoders.class_vectors([word]) for word in _BACKGROUND])


def _code(place: int) -> Floats:
    """A vector that tells a class from the others and says nothing about it."""
    return at_length_1(np.random.default_rng(place).standard_normal((1, CODE_WIDTH))).ravel()


def _estimated(means: Floats, neighbours: Floats, logit_scale: float) -> Floats:
    """Vectors among the known ones: a blend of those that fit each class, moved a little towards its rows.

    The mean row itself would not do. Images lie far closer to each other than to any text, so it would always win.
    """
    means, directions = at_length_1(means), at_length_1(neighbours)
    logits = logit_scale * means @ directions.T
    blends = at_length_1(np.exp((logits - logits.max(axis=1, keepdims=True)) / 2) @ directions)
    shortfall = (logits.max(axis=1) + _LEAD_OF_ESTIMATES) / logit_scale - (blends * means).sum(axis=1)
    vectors = at_length_1(blends + shortfall.clip(0)[:, None] * means)
    return np.asarray(vectors * np.median(row_lengths(neighbours)))
