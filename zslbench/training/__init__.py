"""The one training loop, and small blocks that any plugin may use."""

from zslbench.support.progress import span
from zslbench.training.adam import Adam, held
from zslbench.training.average import Average
from zslbench.training.graphs import together, uncaptured
from zslbench.training.linear import Linear, product, xavier_linear
from zslbench.training.loop import ramp, run_epochs
from zslbench.training.moments import Moments, Tally, precise
from zslbench.training.scaled import Scaled, at_most
from zslbench.training.scaling import MinMax, Standard, unit
from zslbench.training.similarity import closeness, cosine
from zslbench.training.softmax import fit_softmax, log_probabilities
from zslbench.training.validation import Fold, class_folds, top1

__all__ = [
    "Adam",
    "Average",
    "Fold",
    "Linear",
    "MinMax",
    "Moments",
    "Scaled",
    "Standard",
    "Tally",
    "at_most",
    "class_folds",
    "closeness",
    "cosine",
    "fit_softmax",
    "held",
    "log_probabilities",
    "precise",
    "product",
    "ramp",
    "run_epochs",
    "span",
    "together",
    "top1",
    "uncaptured",
    "unit",
    "xavier_linear",
]
