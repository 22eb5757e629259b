"""Any method as a scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets, unique_labels
from sklearn.utils.validation import check_is_fitted, validate_data

from zslbench.data.names import plain
from zslbench.discovery.lookup import MethodSpec
from zslbench.model import Model
from zslbench.serving.material import Described, Material, class_name
from zslbench.serving.teaching import Options

_BLOCK = 256  # rows; float32 products round by their shape, and a row's answer must not depend on its company


class Classifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A scikit-learn classifier that keeps learning, and can name classes that it has no example of.

    Args:
        method: A plugin's name, "FILE.py:Class", or the class. `partial_fit` needs a lifelong one.
        class_vectors: Each label's attributes or embedding: a mapping, or an array whose row i is label i's.
            Every label here can be predicted, with examples or without. None learns from examples alone.
        same_space: Whether those vectors lie in the features' space, as a vision-language model's do.
        logit_scale: There, the encoder's factor from a cosine to a logit.
        settings: The method's, in place of its defaults.
        calibrate: Whether to choose the probabilities' temperature on held-out rows, which takes more fits.
        random_state: The seed of the method's random numbers.
        device: Any torch device. By default, the configured one.

    Attributes:
        classes_: The labels, sorted, which are the columns of `predict_proba`.
        model_: The `zslbench.Model`, which can be saved. Its classes are the labels as text.

    Example:
        >>> classifier = zslbench.Classifier(class_vectors={"horse": [1, 0], "tiger": [0, 1], "zebra": [1, 1]})
        >>> classifier.fit(features, labels).predict_proba(new_features)
    """

    def __init__(
        self,
        method: MethodSpec = "analytic",
        *,
        class_vectors: Mapping[Any, ArrayLike] | ArrayLike | None = None,
        same_space: bool = False,
        logit_scale: float = 100.0,
        settings: Mapping[str, Any] | None = None,
        calibrate: bool = True,
        random_state: int | None = 0,
        device: str | None = None,
    ) -> None:
        self.method, self.settings, self.calibrate = method, settings, calibrate
        self.class_vectors, self.same_space, self.logit_scale = class_vectors, same_space, logit_scale
        self.random_state, self.device = random_state, device

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Forget everything, and learn these rows (n, d) with their labels (n,).

        Raises:
            ValueError: If the arrays are not such rows and labels.
            ZslbenchError: If the method cannot learn them.
        """
        return self._learn(X, y, None, afresh=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Learn more rows. Their labels may be new at any call.

        Args:
            X: The rows.
            y: Their labels.
            classes: Labels to give a column already. One without examples or a vector has the probability 0.

        Raises:
            ValueError: If the arrays are not rows and labels like the earlier ones.
            ZslbenchError: If the method cannot learn them.
        """
        return self._learn(X, y, classes, afresh=not hasattr(self, "model_"))

    def predict_proba(self, X: ArrayLike) -> NDArray[np.float64]:
        """Return each row's probability of each of `classes_`."""
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, dtype=np.float32)
        answerer = self.model_.answerer()
        columns = np.searchsorted(self.classes_, [self._labels[name] for name, _ in answerer.classes])
        probabilities = np.zeros((len(rows), len(self.classes_)))
        for start in range(0, len(rows), _BLOCK):
            block = rows[start : start + _BLOCK]
            filled = np.resize(block, (_BLOCK, block.shape[1]))
            probabilities[start : start + _BLOCK, columns] = answerer.scored(filled)[1][: len(block)]
        return probabilities

    def predict(self, X: ArrayLike) -> NDArray[Any]:
        """Return each row's likeliest label."""
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])

    def _learn(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, afresh: bool) -> Self:
        rows, labels = validate_data(self, X, y, reset=afresh, dtype=np.float32, order="C")
        check_classification_targets(labels)
        vectors = self._vectors()
        others: Any = (list(vectors), [] if classes is None else classes, [] if afresh else self.classes_)
        all_labels = unique_labels(labels, *(np.asarray(some) for some in others if np.size(some)))
        if afresh:
            model = Model.new(
                self.method,
                settings=self.settings,
                same_space=self.same_space,
                logit_scale=self.logit_scale,
                seed=self.random_state or 0,
                device=self.device,
            )
        else:
            model = self.model_
        label_of = {} if afresh else dict(self._labels)
        name_of = _named(all_labels.tolist(), label_of)
        material = Material(
            classes=Described.of({name_of[label]: vector for label, vector in vectors.items()})
        )
        material.set_rows(rows, [name_of[label] for label in labels.tolist()])
        model.study(material, Options(trust=True, repeats=True, validate=self.calibrate))
        self.model_: Model = model
        self.classes_: NDArray[Any] = all_labels
        self._labels: dict[str, Any] = label_of
        return self

    def _vectors(self) -> dict[Any, Any]:
        given: Any = self.class_vectors
        if given is None or isinstance(given, Mapping):
            return dict(given or {})
        if hasattr(given, "columns"):  # a DataFrame with a row for each label
            return dict(zip(given.index, np.asarray(given), strict=True))
        return dict(enumerate(np.asarray(given)))


def _named(labels: list[Any], label_of: dict[str, Any]) -> dict[Any, str]:
    """Give each label a class name, and add new ones to `label_of`. "Cat" and "cat" stay two classes here."""
    name_of = {label: name for name, label in label_of.items()}
    taken = {plain(name) for name in label_of}
    for label in labels:
        if label not in name_of:
            name = class_name(label) if str(label).strip() else "(empty)"
            name = f"{name} ({len(label_of)})" if plain(name) in taken else name
            taken.add(plain(name))
            name_of[label], label_of[name] = name, label
    return name_of
