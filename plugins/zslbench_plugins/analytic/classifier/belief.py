"""The weights that a head starts from, and that it keeps where its trials say little."""

from collections.abc import Sequence

from zslbench_plugins.analytic.classifier.evidence import NAMES_ALONE
from zslbench_plugins.analytic.classifier.head import Belief

# Each weight is divided among the clues whose names begin so. One known class has no neighbours to be told
# from and gives no regression, which leaves the distance to its mean, and the names if there are any.
_ONE_CLASS = {"rows: plain distance": -20.0, "vector: cosine": 2.0, "vector: offset": -12.0}
_MANY_CLASSES = {"rows: cosine": 20.0, "vector: cosine": 20.0, "vector: offset": 0.0}
_ONE_NAMED_CLASS = {
    "rows: plain distance": -5.0,
    "rows: names": NAMES_ALONE,
    "vector: names": NAMES_ALONE,
    "vector: offset": -2.0,
}
_MANY_NAMED_CLASSES = {
    "rows: plain distance": -2.5,
    "rows: cosine": 16.0,
    "rows: names": 5.0,
    "vector: cosine": 8.0,
    "vector: names": 13.0,
    "vector: offset": 4.5,
}
_HALFWAY = 2  # so many classes after the first, the start is halfway between the two

# Over the number of classes. What trials teach about unseen classes is limited by the classes, not the rows.
_PRECISIONS = {"rows": 0.1, "vector": 0.5}


def belief(clues: Sequence[str], classes: int, same_space: bool) -> Belief:
    """Return the prior on the weights of these clues, in a space that has so many known classes."""
    tables = (_ONE_NAMED_CLASS, _MANY_NAMED_CLASSES) if same_space else (_ONE_CLASS, _MANY_CLASSES)
    many = (classes - 1) / (classes - 1 + _HALFWAY)
    means = dict.fromkeys(clues, 0.0)
    for table, share in zip(tables, (1 - many, many), strict=True):
        for beginning, weight in table.items():
            members = [name for name in clues if name.startswith(beginning)]
            for name in members:
                means[name] += share * weight / len(members)
    return Belief(means, {name: _PRECISIONS[name.partition(":")[0]] / classes for name in clues})
