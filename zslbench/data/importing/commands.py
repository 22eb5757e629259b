"""The `zslbench data` commands that make a named data set. Each returns its name."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from zslbench.data import names
from zslbench.data.checks import checked
from zslbench.data.encoders.pair import Encoders
from zslbench.data.home import Kept, check_name, keep, kept_files
from zslbench.data.importing.assemble import assemble, described, match_classes
from zslbench.data.importing.class_lists import read_names
from zslbench.data.importing.class_table import ClassTable, Need, read_classes
from zslbench.data.importing.files.reading import open_file
from zslbench.data.importing.labelling import labelled_features
from zslbench.data.importing.roles import Roles
from zslbench.data.importing.unseen_list import read_unseen
from zslbench.data.layouts.on_disk import OnDisk, holds_data
from zslbench.data.splits import given_split, resplit
from zslbench.data.storage import store_facts
from zslbench.dataset import Data, Dataset
from zslbench.errors import ZslbenchError

UNSEEN_SHARE = 0.2


@dataclass(frozen=True)
class Target:
    """How a new data set is split and named."""

    name: str
    unseen: str | None = None  # names or label numbers with commas between them, or a file of them
    unseen_share: float | None = None  # by default UNSEEN_SHARE, or 0 where the data comes with a split
    seed: int = 0
    replace: bool = False
    roles: Roles = field(default_factory=Roles)

    def __post_init__(self) -> None:
        check_name(self.name)

    def unseen_classes(self, known: Sequence[str], numbers: Mapping[str, str] | None = None) -> list[str]:
        """The listed unseen classes among `known`. `numbers` has the class of each label number."""
        if self.unseen is None:
            return []
        return read_unseen(self.unseen, known, numbers or {}, self.roles)

    def keep_split(
        self,
        data: Data,
        groups: NDArray[np.int64] | None = None,
        test: NDArray[np.bool_] | None = None,
        numbers: Mapping[str, str] | None = None,
    ) -> str:
        """Split a data set and store it.

        Args:
            data: The data set.
            groups: A number for each row, shared by rows that are copies of one another.
            test: Whether each row is a test row, if the data came with a split.
            numbers: The class that each of the user's label numbers stands for.

        Returns:
            The name under which it is stored.

        Raises:
            ZslbenchError: If the split is impossible, or the name means other data already.
        """
        unseen = self.unseen_classes(data.class_names, numbers)
        if test is None:
            share = UNSEEN_SHARE if self.unseen_share is None else self.unseen_share
            data = resplit(data, self.seed, unseen, share, groups)
        else:
            data = given_split(data, test, self.seed, unseen, self.unseen_share or 0, groups)
        return keep(self.name, data, self.replace)


@dataclass(frozen=True)
class Inputs:
    """The files of `zslbench data import`, and what the user says of them."""

    features: Path
    labels: Path | None = None
    classes: Path | None = None
    class_names: Path | None = None
    same_space: bool = False
    logit_scale: float | None = None
    text_model: str | None = None  # for classes without vectors
    prompts: Sequence[str] = ()
    device: str | None = None

    def __post_init__(self) -> None:
        if self.logit_scale is not None and not (self.same_space and np.isfinite(self.logit_scale)):
            raise ZslbenchError("--logit-scale needs --same-space, and must be a finite number.")


def import_data(target: Target, inputs: Inputs) -> str:
    """Make a data set from a user's files, or give a data set new class vectors.

    Args:
        target: Its name and split. Its `roles` is told how each file was understood.
        inputs: The files.

    Returns:
        The name under which it is stored.

    Raises:
        ZslbenchError: If a file cannot be read, is ambiguous, or does not fit the others.
    """
    if source := _data_set(inputs):
        return _redescribe(checked(source.load()), target, inputs)
    roles = target.roles
    file = open_file(inputs.features, roles.say)
    examples = labelled_features(file, inputs.labels, roles)
    found = match_classes(examples, file, inputs.classes, inputs.class_names, inputs.same_space, roles)
    roles.check_all_used()
    encoders = _text_encoder(found.table, inputs, roles)
    data = assemble(found.examples, found.table, encoders, {"source": file.source.path.name}, found.spoken)
    data = _in_its_space(data, found.table, inputs, encoders)
    numbers = found.examples.numbers or dict(zip(found.table.numbers, found.table.names, strict=False))
    return target.keep_split(data, test=examples.test, numbers=numbers)


def _data_set(inputs: Inputs) -> Dataset | None:
    """The data set that --features names, unless it names a file of features alone."""
    path = inputs.features
    if not path.is_file() and str(path).casefold() in kept_files():
        return Kept(str(path))
    if path.is_dir():
        return OnDisk(path)
    if inputs.labels or not holds_data(path):
        return OnDisk.paired(str(path))
    source = OnDisk(path)
    try:
        store_facts(path) if source.is_store else source.layout()
    except ZslbenchError:  # no split belongs to it
        return None
    return source


def _redescribe(data: Data, target: Target, inputs: Inputs) -> str:
    """Store a data set with new class vectors. It keeps its split unless the user asks for another."""
    if inputs.labels:
        raise ZslbenchError(f"{inputs.features} is a data set, with labels of its own. Leave out --labels.")
    known, roles = list(data.class_names), target.roles
    order = read_names(inputs.class_names, roles).without_titles(len(known)) if inputs.class_names else []
    if inputs.classes:
        table = read_classes(inputs.classes, Need(known, order, inputs.class_names, inputs.same_space, roles))
    elif inputs.same_space and not inputs.text_model:  # which only says so of the vectors that it has
        table = ClassTable(known, np.asarray(data.semantics), data.attribute_names)
    else:
        table = ClassTable(known)
    roles.check_all_used()
    rows = (
        list(range(len(known)))
        if table.names == known
        else names.join(known, table.names, str(inputs.classes))
    )
    encoders = _text_encoder(table, inputs, roles)
    data = _in_its_space(described(data, table, rows, encoders), table, inputs, encoders)
    if target.unseen or target.unseen_share is not None:
        return target.keep_split(data)
    return keep(target.name, data, target.replace)


def _text_encoder(table: ClassTable, inputs: Inputs, roles: Roles) -> Encoders:
    """What embeds the classes. It loads no model if the table has vectors."""
    if table.attributes is not None and (inputs.text_model or inputs.prompts):
        roles.say("The classes have vectors, so no text was embedded.")
    if table.attributes is None and inputs.same_space and not inputs.text_model:
        raise ZslbenchError(
            "--same-space needs class vectors from the model that made the features. Give them with --classes, "
            "or name that model with --text-model."
        )
    return Encoders.for_texts(
        inputs.text_model, inputs.prompts, inputs.device, lambda text: roles.say(f"Warning: {text}")
    )


def _in_its_space(data: Data, table: ClassTable, inputs: Inputs, encoders: Encoders) -> Data:
    """The data set with what the user says of its space. New class vectors lie in another unless they say so."""
    if not inputs.same_space:
        return replace(data, same_space=False, logit_scale=Data.logit_scale)
    if data.semantics.shape[1] != data.features.shape[1]:
        raise ZslbenchError(
            f"--same-space needs class vectors as wide as the features, but they have {data.semantics.shape[1]:,} "
            f"values and the features {data.features.shape[1]:,}."
        )
    default = encoders.logit_scale if table.attributes is None else data.logit_scale
    return replace(data, same_space=True, logit_scale=inputs.logit_scale or default)
