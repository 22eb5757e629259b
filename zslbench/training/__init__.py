"""The one training loop, and small blocks that any plugin may use."""

from zslbench.support.progress import span
from zslbench.training.classifiers import closeness, cosine, fit_softmax, log_probabilities
from zslbench.training.folds import Fold, class_folds, top1
from zslbench.training.graphs import together, uncaptured
from zslbench.training.linear import Linear, layer_state, product, xavier_linear
from zslbench.training.loop import ramp, run_epochs
from zslbench.training.moments import Moments, Tally, precise
from zslbench.training.optimisers import Adam, Average, held
from zslbench.training.scaling import MinMax, Scaled, Standard, at_most, unit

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
    "layer_state",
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
