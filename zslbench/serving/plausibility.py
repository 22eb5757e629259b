"""Refuses features and class vectors that cannot be of the model's kind, where only their values can tell."""

from collections.abc import Sequence

import numpy as np

from zslbench.errors import ZslbenchError, listing
from zslbench.learning.labels import Space
from zslbench.learning.survey import Survey, at_length_1, comparable, row_lengths
from zslbench.metrics.ranks import Floats, Ints

_ROW_FACTOR, _VECTOR_FACTOR = 4, 8  # how far outside the model's lengths is another scale
_FEWEST_VALUES = 16  # fewer may all be near 0 by chance
_LEAST_WIDTH, _FEWEST_CLASSES, _FEWEST_ROWS = 64, 5, 8  # below these, directions prove nothing
_CONE = 0.3  # the mean cosine between classes, above which they have a direction in common


def check_scale(survey: Survey, rows: Floats, source: str) -> None:
    """Refuse rows if a quarter of them are far longer or far shorter than the model's.

    Raises:
        ZslbenchError: With both ranges.
    """
    if not len(survey.lengths):
        return
    lengths, (least, greatest) = row_lengths(rows), survey.lengths
    is_off = lengths > _ROW_FACTOR * greatest
    if rows.size >= _FEWEST_VALUES:
        is_off |= (lengths > 0) & (lengths < least / _ROW_FACTOR)
    if is_off.mean() >= 0.25:
        raise ZslbenchError(
            f"The features of {source} are on another scale than the model's. They have "
            f"{_ranges(rows[is_off], lengths[is_off])}, and the model's {_ranges(survey.extremes, survey.lengths)}. "
            "Scale them as the training rows were."
        )


def check_vector_scale(space: Space, vectors: Floats, names: Sequence[str]) -> None:
    """Refuse class vectors that are far longer or far shorter than a space's.

    xlsa17's vectors have length 1, while the published tables are in percent or from 0 to 1.

    Raises:
        ZslbenchError: With both ranges.
    """
    known, lengths = row_lengths(space.semantics), row_lengths(vectors)
    if not len(known := known[known > 0]):
        return
    is_one_hot = np.isin(space.semantics, (0, 1)).all()
    are_normalised = len(known) >= _FEWEST_CLASSES and np.allclose(known, 1, atol=0.01) and not is_one_hot
    factor = 2 if are_normalised else _VECTOR_FACTOR
    is_off = (lengths > factor * known.max()) | ((lengths > 0) & (lengths < known.min() / factor))
    if off := [names[row] for row in np.flatnonzero(is_off).tolist()]:
        raise ZslbenchError(
            f"The attributes of {listing(off)} are on another scale than "
            f"the model's. They have {_ranges(vectors[is_off], lengths[is_off])}, and the model's "
            f"{_ranges(space.semantics, known)}. Scale them alike."
        )


def foreign_rows(survey: Survey, rows: Floats, ids: Ints | None = None) -> str:
    """Say why rows seem to come from another encoder, or nothing if they do not.

    Args:
        survey: The model's.
        rows: A sample of the rows.
        ids: Each row's class, if they are to be learned. Otherwise they may be strays, such as noise, which
            are answered as none of the classes.
    """
    if not len(survey.extremes) or rows.shape[1] < _LEAST_WIDTH:
        return ""
    is_rectified = survey.extremes[0] >= 0
    if is_rectified and (rows < 0).mean() > 0.25:
        return "a quarter of their values or more are negative, and none of the model's were"
    if ids is None and (len(rows) < _FEWEST_ROWS or _mean_cosine(rows) < _CONE):
        return ""
    means = survey.means[survey.counts > 0]
    if (reason := foreign_directions(means, rows)) or ids is None:
        return reason
    return _unlike_namesakes(survey, rows, ids) or (_other_units(means, rows, ids) if is_rectified else "")


def foreign_directions(known: Floats, new: Floats) -> str:
    """Say so if the known vectors lie in one cone, as all of an encoder's do, and the new ones outside it."""
    if (
        len(known) < _FEWEST_CLASSES
        or known.shape[1] < _LEAST_WIDTH
        or (usual := _mean_cosine(known)) < _CONE
    ):
        return ""
    found = float(at_length_1(new).mean(axis=0) @ at_length_1(known).mean(axis=0))
    if found >= usual / 4:
        return ""
    return f"their mean cosine to the model's is {found:z.2f}, where the model's own have {usual:.2f}"


def _unlike_namesakes(survey: Survey, rows: Floats, ids: Ints) -> str:
    """New rows of known classes should lie towards their own class's mean, if those classes differ at all."""
    is_known = np.isin(ids, np.flatnonzero(survey.counts >= _FEWEST_CLASSES))
    classes, labels = np.unique(ids[is_known], return_inverse=True)
    if len(classes) < _FEWEST_CLASSES or len(labels) < 3 * len(classes):
        return ""
    rows = comparable(rows[is_known])
    new_means = np.stack([rows[labels == label].mean(axis=0) for label in range(len(classes))])
    new_means, old_means = new_means - new_means.mean(axis=0), survey.means[classes]
    spread = np.square(rows - rows.mean(axis=0) - new_means[labels]).sum() / (len(rows) - len(classes))
    by_chance = spread * np.mean(1 / np.bincount(labels))
    if np.square(new_means).sum(axis=1).mean() < 1.5 * by_chance:
        return ""
    cosines = np.einsum("ij,ij->i", at_length_1(new_means), at_length_1(old_means - old_means.mean(axis=0)))
    if cosines.mean() >= 0.08:
        return ""
    return f"{len(classes)} classes that the model knows look nothing like their earlier examples"


def _other_units(means: Floats, rows: Floats, ids: Ints) -> str:
    """Features without negative values always share a cone. But one network's busy units are busy for any subject.

    Between birds, flowers and everyday things, ResNet-50's mean features correlate by 0.1 to 0.7.
    """
    if rows.shape[1] < 1024 or len(means) < 20 or len(np.unique(ids)) < 10:
        return ""
    correlation = np.corrcoef(means.mean(axis=0), at_length_1(rows).mean(axis=0))[0, 1]
    if not correlation < 0.06:
        return ""
    return f"their mean has a correlation of only {correlation:z.2f} with the model's"


def _mean_cosine(rows: Floats) -> float:
    """Between two different rows."""
    total = at_length_1(rows).sum(axis=0, dtype=np.float64)
    return float((total @ total - len(rows)) / (len(rows) * (len(rows) - 1)))


def _ranges(values: Floats, lengths: Floats) -> str:
    return (
        f"values from {values.min():z.3g} to {values.max():z.3g} "
        f"(lengths {lengths.min():.3g} to {lengths.max():.3g})"
    )
