"""A model's encoders, each loaded once."""

import json
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import torch

from zslbench.data.encoders.choice import BACKBONE, TEXT_MODEL
from zslbench.data.encoders.pair import Encoders, encoder_difference
from zslbench.errors import ZslbenchError
from zslbench.learning.labels import LabelSpace, Space
from zslbench.learning.learner import Learner


@dataclass(frozen=True)
class EncoderChoices:
    """What the user said of the encoders. None means the model's own, or else the default."""

    backbone: str | None = None
    text_model: str | None = None
    prompts: Sequence[str] = ()
    same_space: bool = False
    logit_scale: float | None = None


class ModelEncoders:
    """Finds the encoders that a model recorded, or those of a new model.

    Args:
        device: Where they compute.
        choices: The user's.
        warn: Is told of class names that mean nothing as text.
    """

    def __init__(
        self, device: torch.device, choices: EncoderChoices, warn: Callable[[str], None] | None = None
    ) -> None:
        self.choices, self._device, self._warn = choices, device, warn
        self._known: dict[str, Encoders] = {}
        self._new: dict[bool, Encoders] = {}  # by whether the classes have attributes
        self._lock = threading.Lock()

    def new(self, attributes: bool) -> Encoders:
        """Return the encoders of a model that has recorded none."""
        if attributes not in self._new:
            choices = self.choices
            self._new[attributes] = Encoders.named(
                choices.backbone, choices.text_model, choices.prompts, self._device, attributes, self._warn
            )
        return self._new[attributes]

    def new_text_model(self) -> Encoders:
        """Return the text model that the user named, for features that were made elsewhere."""
        return Encoders.for_texts(self.choices.text_model, self.choices.prompts, self._device, self._warn)

    def keep(self, encoders: Encoders, about: Mapping[str, str]) -> None:
        """Remember loaded encoders under their record, so that they are not loaded again."""
        for part in (backbone_part(about), text_part(about)):
            if part:
                self._known[json.dumps(part, sort_keys=True)] = encoders

    def record_of(self, encoders: Encoders) -> dict[str, str]:
        """Return the record of a backbone that has read images, and remember it under that."""
        self.keep(encoders, encoders.backbone_about)
        return encoders.backbone_about

    def backbone(self, labels: LabelSpace) -> Encoders:
        """Return what reads the model's images. It has no backbone if its features were made elsewhere."""
        return self._recorded(common_backbone(labels))

    def for_lessons(self, model: Learner, attributes: bool) -> Encoders:
        """Return what reads images for a model to learn. `attributes` tells whether their classes have vectors."""
        if model.row_width or common_backbone(model.labels):
            return self.backbone(model.labels)
        return self.new(attributes or bool(model.labels.spaces))

    def text_model(self, space: Space) -> Encoders:
        """Return what embeds classes for a space, with the user's prompts if there are any."""
        about = text_part(space.about)
        if about and self.choices.prompts:
            about["text prompts"] = json.dumps(list(self.choices.prompts), ensure_ascii=False)
        return self._recorded(about)

    def check_choices(self, labels: LabelSpace) -> None:
        """Refuse encoders that the user named, unless they are the model's.

        Raises:
            ZslbenchError: If one is another.
        """
        abouts = [space.about for space in labels.spaces]
        for role, name in ((BACKBONE, self.choices.backbone), (TEXT_MODEL, self.choices.text_model)):
            recorded = [about for about in abouts if role in about]
            if not name or not recorded or any(about[role] == name for about in recorded):
                continue
            named = self.new(True).backbone_about if role == BACKBONE else self.new_text_model().text_about
            differences = [difference(about, named) for about in recorded]
            if all(differences):
                raise ZslbenchError(
                    f"The model was made with another encoder: {differences[0]}. Leave out the {role} to use "
                    "the model's own, or make a new model."
                )

    def _recorded(self, about: Mapping[str, str]) -> Encoders:
        key = json.dumps(about, sort_keys=True)
        with self._lock:
            if key not in self._known:
                self._known[key] = Encoders.recorded(about, self._device, self._warn)
            return self._known[key]


def backbone_part(about: Mapping[str, str]) -> dict[str, str]:
    """Return what a record says of the backbone."""
    return {key: value for key, value in about.items() if key.startswith(BACKBONE)}


def text_part(about: Mapping[str, str]) -> dict[str, str]:
    """Return what a record says of the text model."""
    return {key: value for key, value in about.items() if key.startswith("text")}


def common_backbone(labels: LabelSpace) -> dict[str, str]:
    """Return the record of the one backbone that made all of a model's features, or else an empty one."""
    parts = [backbone_part(space.about) for space in labels.spaces]
    if not parts or not all(parts) or any(encoder_difference(parts[0], part) for part in parts[1:]):
        return {}
    return parts[0]


def difference(ours: Mapping[str, str], theirs: Mapping[str, str]) -> str:
    """Say how two records' encoders differ. Other prompts still give vectors of the same space."""
    return encoder_difference({**ours, "text prompts": ""}, {**theirs, "text prompts": ""})
