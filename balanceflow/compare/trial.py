"""One piece of work: a fold, one way of sampling it, and every model fitted to the result."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from balanceflow import progress, threads
from balanceflow.compare import metrics, threshold
from balanceflow.compare.candidates import BASELINES, Candidate
from balanceflow.compare.encoding import Encoder
from balanceflow.compare.folds import Folds
from balanceflow.compare.metrics import Curves
from balanceflow.compare.models import Model
from balanceflow.errors import BalanceflowError, DataError
from balanceflow.recipe.plan import Plan
from balanceflow.runner.context import random_stream
from balanceflow.runner.state import State
from balanceflow.table.engine import Engine


@dataclass(frozen=True)
class Setup:
    """What every trial needs. It is sent to each worker once."""

    plan: Plan
    folds: Folds
    candidates: dict[str, Candidate]
    positive: int | None
    """None where several classes are averaged."""

    def trials(self) -> list[tuple[str, int]]:
        """The baselines share the trials of `none`. Those are the longest, so they go first."""
        names = [name for name in self.candidates if name not in BASELINES[1:]]
        return [(name, fold) for name in names for fold in range(len(self.folds))]


@dataclass(frozen=True)
class Score:
    metrics: dict[str, float]
    curves: Curves
    train_rows: int
    setting: float | None = None


@dataclass
class Trial:
    candidate: str
    fold: int
    scores: dict[tuple[str, str], Score | BalanceflowError] = field(default_factory=dict)
    """By candidate and model."""
    notes: list[str] = field(default_factory=list)


def run_trial(setup: Setup, which: tuple[str, int]) -> Trial:
    import sklearn  # noqa: F401 (loads the thread pools that are limited below)

    trial, plan = Trial(*which), setup.plan
    names = BASELINES if trial.candidate == "none" else (trial.candidate,)
    with (
        threads.limited_to(1),
        threads.one_native_thread(),
        progress.shown_on(None),
        threads.warnings_hidden(),
    ):
        try:
            steps = setup.candidates[trial.candidate].steps
            state = setup.folds.run(trial.fold, steps, plan, Engine(), trial.notes.append)
            trial.scores.update(_fit_all(setup, state, trial))
        except BalanceflowError as error:
            # A copy, since the traceback holds the fold's rows.
            failure = type(error)(error.cause, error.fix)
            failure.place = error.place
            for name in names:
                for model in plan.compare.models:
                    trial.scores.setdefault((name, model), failure)
    return trial


def _fit_all(
    setup: Setup, state: State, trial: Trial
) -> Iterator[tuple[tuple[str, str], Score | BalanceflowError]]:
    assert state.test is not None
    plan, folds, positive = setup.plan, setup.folds, setup.positive
    train, held = state.train.cells.frame(), state.test.cells.frame()
    y = state.classes.ordered(folds.classes.labels).codes
    if (y < 0).any() or len(np.unique(y)) < 2:
        raise DataError(
            "The steps after the split leave a fold with other classes than the whole table.",
            "Move the steps that drop or relabel classes above the split.",
        )
    truth = folds.classes.codes[folds.cut(trial.fold)[1]]
    encoder = Encoder(train, state.roles)

    def score(probabilities: np.ndarray, setting: float | None = None) -> Score:
        predicted = probabilities.argmax(axis=1)
        if setting is not None:
            predicted = threshold.decided(probabilities, setting, y, positive)
        found = metrics.scores(truth, probabilities, predicted, positive)
        return Score(found, metrics.curves(truth, probabilities, positive), len(y), setting)

    for name in plan.compare.models:
        rng = random_stream(plan.seed, f"model {name}", fold=trial.fold)
        model = Model(name, encoder, len(folds.classes.labels), int(rng.integers(2**31)))
        matrix, asked = model.matrix(train), model.matrix(held)
        plain = model.probabilities(matrix, y, asked)
        yield (trial.candidate, name), score(plain)
        if trial.candidate != "none":
            continue
        yield (
            ("class_weight", name),
            score(model.probabilities(matrix, y, asked, weighted=True)),
        )
        layout = folds.layout.take(_positions(folds.state.train.rows, state.train.rows))
        try:
            setting = threshold.tuned(model, matrix, layout, positive, plan.compare.metric, rng)
        except DataError as error:
            yield ("threshold", name), DataError(error.cause, error.fix)
        else:
            yield ("threshold", name), score(plain, setting)


def _positions(rows: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    order = np.argsort(rows)
    return np.asarray(order[np.searchsorted(rows, wanted, sorter=order)])
