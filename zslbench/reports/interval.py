"""A paired interval for the difference between two methods, over runs and classes."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from zslbench.metrics.estimate import Estimate, same_length


def half_width(differences: Sequence[Estimate]) -> float:
    """Return half the width of a 95% interval for the mean of some runs' differences.

    The variance over runs and that over classes add, with Welch and Satterthwaite's degrees of freedom.

    Args:
        differences: One method's figure less another's, for each seed and class split. Each must rest on two
            classes or more.
    """
    freedom = min(difference.freedom for difference in differences)
    influence = same_length([difference.influence for difference in differences]).mean(axis=0)
    parts = [(float(influence @ influence), freedom)]
    if len(differences) > 1:
        parts.append((float(np.var(differences, ddof=1)) / len(differences), len(differences) - 1))
    variance = sum(part for part, _ in parts)
    if variance < 1e-18:
        # Every class shows the same gap. By the rule of three, up to 3 in n of all classes might show none.
        return abs(float(np.mean(differences))) * 3 / (freedom + 1)
    pooled_freedom = 1 / sum((part / variance) ** 2 / of_part for part, of_part in parts)
    return float(stdtrit(pooled_freedom, 0.975) * variance**0.5)
