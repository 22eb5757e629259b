"""Settings of the analytic method. Each switches off or changes one part; none is set for a data set."""

from typing import Literal

from pydantic import Field, NonNegativeFloat, PositiveFloat

from zslbench import Settings

Kernel = Literal["wide", "narrow", "linear"]


class AnalyticSettings(Settings):
    """docs/methods/analytic.md says what each one does, and what leaving it out costs."""

    power: PositiveFloat = 0.5
    shrinkages: tuple[PositiveFloat, ...] = Field(default=(0.5, 5.0), min_length=1)
    sharing: NonNegativeFloat = 1.0
    kernels: tuple[Kernel, ...] = Field(default=("wide", "narrow", "linear"), min_length=1)
    damping: NonNegativeFloat = 1.0
    convex: bool = True
    hubness: bool = True
    head: bool = True
    folds: int = Field(default=5, ge=2)
    rounds: int = Field(default=15, ge=0)
