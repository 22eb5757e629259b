"""`zslbench model show`: what a model knows."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from zslbench.learning.file import NOT_COUNTED, Knowledge, load_knowledge
from zslbench.serving.confidence import REFUSED_SHARE, Confidence
from zslbench.serving.spaces import describe


class KnownClass(NamedTuple):
    """One class. `examples` is None if the release that learned some of them did not count."""

    name: str
    examples: int | None
    task: str


@dataclass(frozen=True)
class Overview:
    """What a model file holds, as plain data."""

    method: str
    settings: dict[str, Any]
    features: int
    spaces: list[dict[str, Any]]
    held_out: int  # rows by which the probabilities and the threshold were chosen
    probabilities: str
    none_of_these: str
    classes: list[KnownClass]

    def lines(self) -> list[str]:
        """Return all but the classes, for people."""
        lines = [f"Method: {self.method}", f"Features: {self.features or 'none yet'}"]
        for space in self.spaces:
            lines.append(f"{space['name']}: {space['classes']:,} class(es), known by {space['known_by']}")
            lines += [f"  {key}: {value}" for key, value in space["encoders"].items() if value]
        return [*lines, f"Probabilities: {self.probabilities}", f"None of these: {self.none_of_these}"]


def read_overview(path: Path) -> Overview:
    """Describe a model file. None of its method's code is run.

    Raises:
        ZslbenchError: If the file is no model.
    """
    model = load_knowledge(path)
    confidence, spaces = Confidence(model.trials, model.labels), model.labels.spaces
    count = len(model.trials.ids)
    if confidence.sharpness is not None:
        probabilities = f"calibrated on {count:,} held-out examples"
    else:
        probabilities = "not calibrated, for want of held-out examples"
    rules = (
        [f"turns away at most {REFUSED_SHARE:.0%} of the held-out examples"] if confidence.thresholds else []
    )
    if any(len(space.background) and not (rules and space.counts.all()) for space in spaces):
        rules.append("a name must fit the picture better than general words do")
    return Overview(
        model.method,
        model.settings,
        model.width,
        [
            {
                "name": space.key,
                "classes": len(space.ids),
                "known_by": describe(space),
                "encoders": {
                    key: value for key, value in space.about.items() if key.startswith(("backbone", "text"))
                },
            }
            for space in spaces
        ],
        count,
        probabilities,
        "; ".join(rules) or "never said, for want of held-out examples",
        _classes(model),
    )


def _classes(model: Knowledge) -> list[KnownClass]:
    labels = model.labels
    counts: list[int | None] = [0] * len(labels.names)
    for space in labels.spaces:
        is_counted = not NOT_COUNTED.items() <= space.about.items()
        for number, count in zip(space.ids.tolist(), space.counts.tolist(), strict=True):
            so_far = counts[number]
            surveyed = model.survey.counts[number] if number < len(model.survey.counts) else 0
            counts[number] = (
                so_far + count if so_far is not None and (is_counted or count == surveyed) else None
            )
    tasks: dict[int, str] = {}
    for source in labels.sources:
        for number in source.space.ids[source.places[source.places >= 0]].tolist():
            tasks.setdefault(number, source.name)
    return [
        KnownClass(name, counts[number], tasks.get(number, "")) for number, name in enumerate(labels.names)
    ]
