"""A plugin-based benchmark harness for zero-shot learning.

Names are imported on first use, so that the command line starts quickly.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from zslbench.api import compare as compare
    from zslbench.api import leaderboard as leaderboard
    from zslbench.api import paper_table as paper_table
    from zslbench.api import plot as plot
    from zslbench.api import plugins as plugins
    from zslbench.api import run as run
    from zslbench.api import score as score
    from zslbench.api import status as status
    from zslbench.api import sweep as sweep
    from zslbench.api import tune as tune
    from zslbench.data.task import Task as Task
    from zslbench.dataset import Data as Data
    from zslbench.dataset import Dataset as Dataset
    from zslbench.encoder import Encoder as Encoder
    from zslbench.errors import Unsuitable as Unsuitable
    from zslbench.errors import ZslbenchError as ZslbenchError
    from zslbench.hookspecs import Entry as Entry
    from zslbench.hookspecs import hookimpl as hookimpl
    from zslbench.learning.episode import Episode as Episode
    from zslbench.learning.episode import Exam as Exam
    from zslbench.learning.episode import Lesson as Lesson
    from zslbench.method import Cache as Cache
    from zslbench.method import Classes as Classes
    from zslbench.method import Method as Method
    from zslbench.method import Range as Range
    from zslbench.method import Samples as Samples
    from zslbench.method import Scorer as Scorer
    from zslbench.method import Settings as Settings
    from zslbench.method import State as State
    from zslbench.method import Stored as Stored
    from zslbench.method import Train as Train
    from zslbench.method import Unlabelled as Unlabelled
    from zslbench.metrics.estimate import average as average
    from zslbench.metrics.estimate import harmonic as harmonic
    from zslbench.metrics.estimate import retention as retention
    from zslbench.metrics.result import Result as Result
    from zslbench.metrics.result import Retrieved as Retrieved
    from zslbench.model import Model as Model
    from zslbench.prediction.estimator import Classifier as Classifier
    from zslbench.prediction.usage import learn as learn
    from zslbench.prediction.usage import predict as predict
    from zslbench.protocol import Figures as Figures
    from zslbench.protocol import Protocol as Protocol

_EXPORTS = {
    "api": (
        "compare",
        "leaderboard",
        "paper_table",
        "plot",
        "plugins",
        "run",
        "score",
        "status",
        "sweep",
        "tune",
    ),
    "data.task": ("Task",),
    "dataset": ("Data", "Dataset"),
    "encoder": ("Encoder",),
    "errors": ("Unsuitable", "ZslbenchError"),
    "hookspecs": ("Entry", "hookimpl"),
    "learning.episode": ("Episode", "Exam", "Lesson"),
    "method": (
        "Cache",
        "Classes",
        "Method",
        "Range",
        "Samples",
        "Scorer",
        "Settings",
        "State",
        "Stored",
        "Train",
        "Unlabelled",
    ),
    "metrics.estimate": ("average", "harmonic", "retention"),
    "metrics.result": ("Result", "Retrieved"),
    "model": ("Model",),
    "prediction.estimator": ("Classifier",),
    "prediction.usage": ("learn", "predict"),
    "protocol": ("Figures", "Protocol"),
}
__all__ = [name for names in _EXPORTS.values() for name in names]


def __getattr__(name: str) -> object:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"zslbench.{module}"), name)
    raise AttributeError(f"module 'zslbench' has no attribute {name!r}")
