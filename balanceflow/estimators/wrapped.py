"""What `compare` and `RebalancedClassifier` both ask of the estimator that they are given."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn import get_config
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.validation import has_fit_parameter


def gives_scores(estimator: Any) -> bool:
    return hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")


def picks_columns(estimator: Any) -> bool:
    parts = estimator.get_params().values()
    return any(isinstance(part, ColumnTransformer | FunctionTransformer) for part in parts)


def parameters_named(estimator: Any, name: str) -> dict[str, Any]:
    """In nested estimators too."""
    return {x: v for x, v in estimator.get_params().items() if x.rpartition("__")[2] == name}


def with_default(estimator: Any, name: str, value: Any, always: bool = False) -> Any:
    unset = (key for key, own in parameters_named(estimator, name).items() if always or own is None)
    return estimator.set_params(**dict.fromkeys(unset, value))


def with_coded_classes(estimator: Any, classes: np.ndarray) -> Any:
    """Ready to be fitted to the classes' numbers, which are all that some libraries take."""
    code_of = {label: code for code, label in enumerate(classes.tolist())}
    for key, weights in parameters_named(estimator, "class_weight").items():
        if isinstance(weights, Mapping):
            estimator.set_params(**{key: {code_of.get(x, x): w for x, w in weights.items()}})
    return estimator


def weighting(estimator: Any, weights: np.ndarray | None) -> dict[str, Any]:
    """The arguments that give `fit` the weights; none if it takes none."""
    if isinstance(estimator, Pipeline):
        name, last = estimator.steps[-1]
        prefix = "" if get_config()["enable_metadata_routing"] else f"{name}__"
        return {prefix + key: value for key, value in weighting(last, weights).items()}
    if has_fit_parameter(estimator, "sample_weight"):
        return {} if weights is None else {"sample_weight": weights}
    hands_on = has_fit_parameter(estimator, "params")  # as a search does with any keyword
    return weighting(getattr(estimator, "estimator", None), weights) if hands_on else {}


def probabilities_of(model: Any, X: Any, seen: np.ndarray, classes: int) -> np.ndarray:
    """A column for each of `classes`, of which the model was fitted to those `seen`."""
    if hasattr(model, "predict_proba"):
        known = model.predict_proba(X)
    else:
        scores = model.decision_function(X)
        known = softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1)
    probabilities = np.zeros((len(known), classes))
    probabilities[:, seen] = known
    return probabilities


def scaled_counts(counts: Mapping[str, int], share: float) -> dict[str, int]:
    """A sampler's `counts` for a share of the rows, so that the classes end in the same ratio."""
    return {label: max(1, round(count * share)) for label, count in counts.items()}
