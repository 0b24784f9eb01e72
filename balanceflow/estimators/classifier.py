"""A classifier that samples inside `fit`, and calibrates and decides on real rows."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from sklearn.base import BaseEstimator, ClassifierMixin, MetaEstimatorMixin, clone
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils import _safe_indexing, check_consistent_length, check_random_state, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    _check_sample_weight,
    check_array,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from balanceflow import threads
from balanceflow.errors import DataError, ParameterError
from balanceflow.estimators.bagging import Bagging, mean_probabilities, model_columns
from balanceflow.estimators.calibration import fit_calibration
from balanceflow.estimators.decisions import DECISION_METRICS, choose_decision
from balanceflow.estimators.resampler import Resampler
from balanceflow.names import listing

_STEADY_BAGS = 10
"""Bags are shared out among the folds, down to this many each: fewer would calibrate timidly."""


class RebalancedClassifier(ClassifierMixin, MetaEstimatorMixin, BaseEstimator):
    """Fits `estimator` to `bags` draws of `steps`, which are a `Resampler` or its steps.

    Each fold of `cv` has its models, in `estimators_`. Their probabilities are calibrated on the
    real rows that they did not see, and averaged.

    `predict` flags `pos_label`, by default the rarer of two classes, from `threshold_` up. That is
    chosen for `costs`, as in `{"miss": 5, "false_alarm": 1}`, and within `budget`, a share or a
    count of rows; without either, for `metric`. A step's parameter can also be set as `smote__k`.
    """

    def __init__(
        self,
        estimator: Any,
        steps: Any = ("smote",),
        *,
        bags: int = 1,
        costs: Mapping[str, float] | None = None,
        budget: float | None = None,
        metric: str = "balanced_accuracy",
        beta: float = 1.0,
        pos_label: Any = None,
        cv: Any = 5,
        plugins: Sequence[str | os.PathLike[str]] = (),
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.estimator = estimator
        self.steps = steps
        self.bags = bags
        self.costs = costs
        self.budget = budget
        self.metric = metric
        self.beta = beta
        self.pos_label = pos_label
        self.cv = cv
        self.plugins = plugins
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Rows of one of `groups` are held out together."""
        self._check_parameters()
        y = column_or_1d(validate_data(self, y=y), warn=True)
        X = self._checked(X, reset=True)
        check_classification_targets(y)
        check_consistent_length(X, y, groups)
        weights = None
        if sample_weight is not None:
            weights = _check_sample_weight(sample_weight, y, ensure_non_negative=True)
        self.classes_, codes = np.unique(y, return_inverse=True)
        _require_two_classes(codes, weights, "the rows")
        positive = self._positive(np.bincount(codes))
        sampler = clone(self.steps) if isinstance(self.steps, Resampler) else Resampler(self.steps)
        sampler.plugins = self.plugins or sampler.plugins
        seeds = (self.random_state, sampler.random_state, sampler.seed)
        rng = check_random_state(next(seed for seed in seeds if seed is not None))
        self._columns = model_columns(X, sampler, self.estimator)
        bagging = Bagging(self.estimator, sampler, X, y, weights, self._columns, self.n_jobs, rng)

        folds = self._folds(X, codes, groups, rng)
        held = np.concatenate([rows for _, rows in folds])
        held_weights = None if weights is None else weights[held]
        _require_two_classes(codes[held], held_weights, "the rows that `cv` holds out")
        self.estimators_, unseen = [], []
        for fold, (train, test) in enumerate(folds):
            share = len(range(fold, self.bags, len(folds)))
            self.estimators_.append(bagging.fit(train, max(share, min(self.bags, _STEADY_BAGS))))
            unseen.append(self._raw(self.estimators_[-1], _safe_indexing(X, test)))

        raw = np.vstack(unseen)
        self._calibration = fit_calibration(raw, codes[held], held_weights)
        budget = self.budget
        self._decision = choose_decision(
            self._calibration.apply(raw),
            codes[held],
            positive,
            held_weights,
            costs=self.costs,
            budget=budget if budget is None or budget < 1 else budget * len(held) / len(y),
            metric=self.metric,
            beta=self.beta,
        )
        self.threshold_ = self._decision.threshold
        self.pos_label_ = None if positive is None else self.classes_[positive]
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "threshold_")
        X = self._checked(X, reset=False)
        by_fold = (self._calibration.apply(self._raw(models, X)) for models in self.estimators_)
        return np.asarray(sum(by_fold)) / len(self.estimators_)

    def predict(self, X: Any) -> np.ndarray:
        probabilities = self.predict_proba(X)
        return np.asarray(self.classes_[self._decision.apply(probabilities)])

    def _raw(self, models: list[Any], X: Any) -> np.ndarray:
        return mean_probabilities(models, X, self._columns, self.classes_)

    def _checked(self, X: Any, reset: bool) -> Any:
        """Frames stay as they are, and what a cell may hold is for the estimator to say."""
        if not is_into_dataframe(X):
            X = check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)
        return validate_data(self, X, reset=reset, skip_check_array=True)

    def _folds(self, X: Any, y: np.ndarray, groups: Any, rng: Any) -> list[tuple[Any, Any]]:
        if not isinstance(self.cv, Integral):
            return list(check_cv(self.cv).split(X, y, groups))
        most = min(np.bincount(y).max(), len(y if groups is None else np.unique(groups)))
        if most < 2:
            raise DataError(
                "No rows can be held out: there is only one group, or one row of each class.",
                "Give more rows, from at least two groups.",
            )
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        splitter = kind(min(int(self.cv), most), shuffle=True, random_state=rng)
        with threads.warnings_hidden():  # of classes with fewer rows than folds
            return [fold for fold in splitter.split(X, y, groups) if len(fold[1])]

    def _positive(self, sizes: np.ndarray) -> int | None:
        labels = self.classes_.tolist()
        if self.pos_label in labels:
            return int(labels.index(self.pos_label))
        if self.pos_label is not None or (len(labels) > 2 and self.budget is not None):
            raise ParameterError(
                f"`pos_label` must name the class to flag, and it is {self.pos_label!r}.",
                f"Give one of {listing(map(repr, labels))}.",
            )
        return int(sizes[1] <= sizes[0]) if len(labels) == 2 else None

    def _check_parameters(self) -> None:
        costs, budget = self.costs, self.budget
        are_costs = isinstance(costs, Mapping) and set(costs) == {"miss", "false_alarm"}
        rules = {
            "estimator": (
                any(hasattr(self.estimator, x) for x in ("predict_proba", "decision_function")),
                "a classifier that has `predict_proba` or `decision_function`",
            ),
            "bags": (isinstance(self.bags, Integral) and self.bags > 0, "a whole number from 1"),
            "costs": (
                costs is None or (are_costs and all(map(_is_positive, costs.values()))),
                "two numbers above 0, as in {'miss': 5, 'false_alarm': 1}",
            ),
            "budget": (
                budget is None
                or (_is_positive(budget) and (budget < 1 or isinstance(budget, Integral))),
                "a share between 0 and 1, or a whole count of rows",
            ),
            "metric": (self.metric in DECISION_METRICS, f"one of {listing(DECISION_METRICS)}"),
            "beta": (_is_positive(self.beta), "a number above 0"),
            "cv": (
                not isinstance(self.cv, Real) or float(self.cv) >= 2,
                "2 or more folds, or a splitter",
            ),
        }
        for name, (holds, wanted) in rules.items():
            if not holds:
                given = getattr(self, name)
                raise ParameterError(f"`{name}` cannot be {given!r}.", f"Give {wanted}.", name)

    def set_params(self, **params: Any) -> Self:
        nested = [key for key in params if "__" in key and not key.startswith("estimator__")]
        of_steps = {key.removeprefix("steps__"): params.pop(key) for key in nested}
        super().set_params(**params)
        if isinstance(self.steps, Resampler):
            self.steps.set_params(**of_steps)
        elif of_steps:
            self.steps = Resampler(self.steps).set_params(**of_steps).steps
        return self

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _require_two_classes(y: np.ndarray, weights: np.ndarray | None, rows: str) -> None:
    if np.count_nonzero(np.bincount(y, weights)) < 2:
        counted = "" if weights is None else " with a weight above zero"
        raise DataError(
            f"There is at most one class{counted} among {rows}.", "At least two are needed."
        )


def _is_positive(value: Any) -> bool:
    return isinstance(value, Real) and 0 < float(value) < np.inf
