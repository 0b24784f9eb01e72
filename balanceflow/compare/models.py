"""Fits a model, from a plugin or from the caller, to the training rows of a run."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone
from sklearn.utils.validation import has_fit_parameter

from balanceflow import threads
from balanceflow.api.model import Model
from balanceflow.compare.candidates import as_written, one_line
from balanceflow.compare.encoding import Encoder
from balanceflow.errors import BalanceflowError, DataError, RecipeError
from balanceflow.messages import Note
from balanceflow.recipe.compare_keys import DEFAULT_MODELS
from balanceflow.recipe.comparison import read_models
from balanceflow.recipe.nodes import from_python
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.recipe.problems import Problems
from balanceflow.registry import Registry
from balanceflow.runner.context import Context, random_stream
from balanceflow.runner.state import State


def models_of(
    plan: Plan, registry: Registry, given: Mapping[str, Any] | None = None
) -> dict[str, PlannedStep]:
    """The recipe's models and the caller's, or else the default ones, by the names shown."""
    if given is not None and not isinstance(given, Mapping):
        raise RecipeError("`models` must name each estimator.", 'Write `models={"mine": model}`.')
    listed = plan.compare.models
    if not listed and not given:
        listed = read_models(from_python(DEFAULT_MODELS), registry, Problems())
    variants = {one_line(as_written(each)): each for each in listed}
    names = [each.name for each in variants.values()]
    models = {x.name if names.count(x.name) == 1 else full: x for full, x in variants.items()}
    return models | {str(name): _as_model(str(name), x) for name, x in (given or {}).items()}


def _as_model(name: str, estimator: Any) -> PlannedStep:
    scores = hasattr(estimator, "predict_proba") or hasattr(estimator, "decision_function")
    if isinstance(estimator, type) or not (scores and hasattr(estimator, "get_params")):
        raise RecipeError(
            f"The model {name!r} is not a classifier with `predict_proba` or `decision_function`.",
            'Pass an instance of one, as in `models={"mine": LogisticRegression()}`.',
        )
    # The folds already share out the cores.
    template = _with_defaults(clone(estimator), n_jobs=1)
    picks_columns = any(hasattr(x, "transformers") for x in [*template.get_params().values()])
    takes: Any = "features" if picks_columns else "matrix"
    return PlannedStep(name, Model(lambda rows: clone(template), name=name, takes=takes), {})


def _with_defaults(estimator: Any, **values: Any) -> Any:
    """Sets these parameters wherever they are None, in nested estimators too."""
    unset = (key for key, value in estimator.get_params().items() if value is None)
    own_names = {key: key.rpartition("__")[2] for key in unset}
    return estimator.set_params(**{k: values[x] for k, x in own_names.items() if x in values})


class FittedModel:
    """Gives a probability for each of `labels`, to rows that have been through the same steps."""

    def __init__(
        self,
        planned: PlannedStep,
        state: State,
        labels: tuple[str, ...],
        plan: Plan,
        fold: int | None,
        note: Note,
    ) -> None:
        frame, y = state.train.cells.frame(), state.classes.ordered(labels).codes
        # Some libraries want the classes numbered without a hole.
        self._seen, y = np.unique(y, return_inverse=True)
        if self._seen[0] < 0 or len(self._seen) < 2:
            raise DataError(
                "The steps after the split leave a fold with other classes than the whole table.",
                "Move the steps that drop or relabel classes above the split.",
            )
        self._name, self._classes, self._factors = planned.name, len(labels), None
        self._encode = getattr(Encoder(frame, state.roles), cast(Model, planned.step).takes)
        seed = int(random_stream(plan.seed, f"model {planned.name}", fold=fold).integers(2**31))
        weights, inputs = state.weights_of(state.train), self._encode(frame)
        with self._blamed():
            self.estimator = Context(plan, planned).call(len(y))
            _with_defaults(self.estimator, random_state=seed)
        key = _weight_key(self.estimator)
        if weights is not None and key is None:
            means = np.bincount(y, weights) / np.bincount(y)
            self._factors = means + np.finfo(float).tiny
            if not np.allclose(weights, means[y]):
                note(f"`{self._name}` takes no sample weights, so only each class's mean is used.")
        # Only now, since the model's import may have loaded another thread pool.
        with self._blamed(), threads.one_native_thread():
            self.estimator.fit(inputs, y, **({key: weights} if key and weights is not None else {}))

    def predict(self, frame: pd.DataFrame) -> np.ndarray:
        inputs = self._encode(frame)
        with self._blamed(), threads.one_native_thread():
            if hasattr(self.estimator, "predict_proba"):
                known = self.estimator.predict_proba(inputs).astype(np.float64, copy=False)
            else:
                scores = self.estimator.decision_function(inputs)
                known = softmax(np.c_[-scores, scores] / 2 if scores.ndim == 1 else scores, axis=1)
            if not np.isfinite(known).all():
                raise ValueError("some of its probabilities are not numbers")
        if self._factors is not None:
            known = known * self._factors
            known /= known.sum(axis=1, keepdims=True)
        if len(self._seen) == self._classes:
            return np.asarray(known)
        probabilities = np.zeros((len(frame), self._classes))
        probabilities[:, self._seen] = known
        return probabilities

    @contextmanager
    def _blamed(self) -> Iterator[None]:
        try:
            with threads.warnings_hidden():
                yield
        except (BalanceflowError, MemoryError):
            raise
        except Exception as error:
            raise DataError(
                f"The model `{self._name}` raised {type(error).__name__}: {error}",
                "Check its parameters, or use another model.",
            ) from error


def _weight_key(estimator: Any) -> str | None:
    """The argument of `fit` that takes sample weights. A pipeline passes them to its last step."""
    if isinstance(steps := getattr(estimator, "steps", None), list) and hasattr(
        estimator, "named_steps"
    ):
        inner = _weight_key(steps[-1][1])
        return inner and f"{steps[-1][0]}__{inner}"
    return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
