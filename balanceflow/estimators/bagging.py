"""Fits copies of an estimator to draws of a `Resampler`, and averages what they predict."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from narwhals.stable.v2.dependencies import is_into_dataframe
from scipy.special import softmax
from sklearn import get_config
from sklearn.base import clone
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import has_fit_parameter

from balanceflow.estimators.containers import container_of, distinct
from balanceflow.estimators.frames import as_table, frame_source
from balanceflow.estimators.notes import warn_once
from balanceflow.estimators.resampler import Resampler
from balanceflow.estimators.settings import checked_settings
from balanceflow.messages import Message
from balanceflow.recipe import Plan, PlannedStep
from balanceflow.runner.execution import stages


@dataclass(frozen=True)
class Bagging:
    estimator: Any
    sampler: Resampler
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    columns: list[int] | None
    n_jobs: int | None
    rng: np.random.RandomState

    def fit(self, rows: np.ndarray, bags: int) -> list[Any]:
        """A model for each of `bags` draws from these rows."""
        seeds = self.rng.randint(2**31 - 1, size=bags).tolist()
        draws = self._draws(self._with_every_class(rows), seeds)
        fits = (delayed(self._fit)(*draw, x, bags) for draw, x in zip(draws, seeds, strict=True))
        return list(Parallel(self.n_jobs, prefer="threads")(fits))

    def _with_every_class(self, rows: np.ndarray) -> np.ndarray:
        counted = np.arange(len(self.y)) if self.weights is None else np.flatnonzero(self.weights)
        rows = rows[np.isin(rows, counted)]
        labels, codes = np.unique(self.y, return_inverse=True)
        lacking = counted[~np.isin(codes[counted], codes[rows])]
        if len(lacking):
            note = "A fold holds out every row of {label}, so its probabilities are only rough."
            warn_once([Message(note, label=repr(labels.tolist()[codes[lacking[0]]]))])
        rows = np.append(rows, lacking)
        # A lone row goes in twice, so that a sampler which blends two rows can copy it.
        return np.sort(np.append(rows, rows[np.bincount(codes[rows])[codes[rows]] == 1]))

    def _draws(self, rows: np.ndarray, seeds: list[int]) -> Iterator[tuple[Any, Any, Any]]:
        X, y = _safe_indexing(self.X, rows), self.y[rows]
        weights = None if self.weights is None else self.weights[rows]
        for drawn in self.sampler.draws(X, y, seeds, weights):
            yield drawn[0], drawn[1], self.sampler.sample_weight_

    def _fit(self, X: Any, y: Any, weights: Any, seed: int, bags: int) -> Any:
        model = clone(self.estimator)
        states = {x: v for x, v in model.get_params().items() if x.endswith("random_state")}
        model.set_params(**{x: seed for x, state in states.items() if state is None or bags > 1})
        return model.fit(_only(X, self.columns), y, **_weighting(model, weights))


def mean_probabilities(
    models: list[Any], X: Any, columns: list[int] | None, classes: np.ndarray
) -> np.ndarray:
    X = _only(X, columns)
    total = np.zeros((X.shape[0], len(classes)))
    for model in models:
        if hasattr(model, "predict_proba"):
            chances = model.predict_proba(X)
        else:
            scores = model.decision_function(X)
            chances = softmax(np.c_[0 * scores, scores] if scores.ndim == 1 else scores, axis=1)
        total[:, np.searchsorted(classes, model.classes_)] += chances
    return total / len(models)


def model_columns(X: Any, sampler: Resampler, estimator: Any) -> list[int] | None:
    """The positions of all but the carried columns, or `None` where the estimator gets them all."""
    parts = estimator.get_params().values()
    if any(isinstance(part, ColumnTransformer | FunctionTransformer) for part in parts):
        return None
    settings = checked_settings(**sampler.get_params(deep=False))
    if is_into_dataframe(X):
        frame = as_table(X)[0].reset_index(drop=True)
        names, target = list(frame), distinct("y", frame.__contains__)
        types = {name: type for name, type in settings.types.items() if name != target}
        source, _ = frame_source(frame.assign(**{target: 0}), types)
        assert source is not None
        [stage] = stages(Plan(target, (PlannedStep("data", source, {}),), carry=settings.carry))
        carried = {names.index(name) for name in stage.state.roles.carried}
        warn_once(stage.report.notes)
    else:
        carried = {int(container_of(X).find(name)) for name in settings.carry}
    return [x for x in range(X.shape[1]) if x not in carried] if carried else None


def _only(X: Any, columns: list[int] | None) -> Any:
    return X if columns is None else _safe_indexing(X, columns, axis=1)


def _weighting(model: Any, weights: np.ndarray | None) -> dict[str, Any]:
    if weights is None:
        return {}
    if isinstance(model, Pipeline):
        name, last = model.steps[-1]
        prefix = "" if get_config()["enable_metadata_routing"] else f"{name}__"
        return {prefix + key: value for key, value in _weighting(last, weights).items()}
    # A search takes any keyword, and hands it on to its estimator.
    if any(has_fit_parameter(model, name) for name in ("sample_weight", "params")):
        return {"sample_weight": weights}
    warn_once([f"{type(model).__name__} takes no `sample_weight`, and is fitted without weights."])
    return {}
