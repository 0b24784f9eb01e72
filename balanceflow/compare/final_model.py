"""A candidate fitted to all the training rows, for new rows and for the test rows."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.apply.fitted import fitted_document
from balanceflow.apply.treatment import treat
from balanceflow.compare.candidates import Candidate
from balanceflow.compare.metrics import Scorer, Truth
from balanceflow.compare.models import FittedModel
from balanceflow.compare.results import Interval
from balanceflow.compare.trial import truth_of
from balanceflow.compare.tuning import Tuning
from balanceflow.errors import DataError
from balanceflow.estimators.frames import as_table
from balanceflow.estimators.notes import warn_once
from balanceflow.io.options import row_number
from balanceflow.messages import Note
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.execution import stages
from balanceflow.runner.state import State

_RESAMPLES = 400


@dataclass(frozen=True)
class Bag:
    document: dict[str, Any]
    """What the steps fitted."""
    model: FittedModel


class FinalModel:
    """The recipe's steps, a classifier, its calibration and its decision. It takes raw rows."""

    def __init__(
        self,
        fork: State,
        plan: Plan,
        candidate: Candidate,
        planned: PlannedStep,
        labels: tuple[str, ...],
        tuning: Tuning,
    ) -> None:
        self.bags, self.labels, self.tuning = [], labels, tuning
        self._plan = Plan(plan.target, tuple(x for x in plan.steps if x.step.apply))
        for state in _drawn(fork, plan, candidate):
            model = FittedModel(planned, state, labels, plan, None, lambda said_before: None)
            self.bags.append(Bag(fitted_document(state, plan), model))
        codes, first = np.unique(state.classes.ordered(labels).codes, return_index=True)
        values = state.train.cells.take(first).frame()[state.roles.target].tolist()
        value_of = dict(enumerate(labels)) | dict(zip(codes.tolist(), values, strict=True))
        self._values = pd.Index(list(value_of.values())).to_numpy()
        self._order = np.array(_sorted_positions(self._values))
        self.ids = [
            name for name, x in state.roles.columns.items() if x.role in ("carried", "group")
        ]

    @property
    def classes_(self) -> np.ndarray:
        """The target's own values, sorted as scikit-learn sorts them."""
        return np.asarray(self._values[self._order])

    @property
    def threshold_(self) -> float | None:
        return self.tuning.decision.threshold

    def predict_proba(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        return self._of_table(rows, accept_shift)[:, self._order]

    def predict(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        return self.named(self.tuning.decision.apply(self._of_table(rows, accept_shift)))

    def named(self, codes: np.ndarray) -> np.ndarray:
        return np.asarray(self._values[codes])

    def scored(
        self,
        rows: pd.DataFrame,
        accept_shift: bool,
        note: Note,
        name_row: Callable[[int], str] = row_number,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows after the steps, and their probabilities in the order of `labels`."""
        total, latest = np.zeros((len(rows), len(self.labels))), None
        for bag in self.bags:
            if bag.document["steps"] != latest:
                latest = bag.document["steps"]
                frame, notes = treat(
                    rows, bag.document, self._plan, accept_shift=accept_shift, name_row=name_row
                )
            if len(rows):
                total += bag.model.predict(frame)
        for text in notes:
            note(text)
        return frame, self.tuning.calibration.apply(total / len(self.bags))

    def _of_table(self, rows: Any, accept_shift: bool) -> np.ndarray:
        notes: list[str] = []
        probabilities = self.scored(as_table(rows)[0], accept_shift, notes.append)[1]
        warn_once(notes)
        return probabilities

    def __repr__(self) -> str:
        return f"FinalModel({self.bags[0].model.estimator!r}, threshold={self.threshold_})"


def tested(
    model: FinalModel, fork: State, plan: Plan, candidate: Candidate, scorer: Scorer, note: Note
) -> tuple[dict[str, Interval], np.ndarray]:
    """Each metric on the test rows with its bootstrap interval, and the confusion matrix."""
    total = np.zeros(())
    for bag, state in zip(model.bags, _drawn(fork, plan, candidate), strict=True):
        assert state.test is not None
        total = total + bag.model.predict(frame := state.test.cells.frame())
    y = state.target.classes(frame[state.roles.target]).ordered(scorer.labels).codes
    if len(known := np.flatnonzero(y >= 0)) < len(y):
        note(f"{len(y) - len(known):,} test rows have no class that was trained on, and no score.")
    truth = truth_of(state, y).take(known)
    weighed = np.unique(truth.y[truth.weights > 0])
    if len(weighed) < 2 or scorer.positive not in (None, *weighed):
        raise DataError(
            "The test rows lack the rare class or all the others, so they cannot be scored.",
            "Give `split` a larger `test`, or check the labels of the test rows.",
        )
    if absent := len(scorer.labels) - len(weighed):
        note(f"{absent:,} classes have no test row. Averages over the classes count them as 0.")
    chances = model.tuning.calibration.apply(total[known] / len(model.bags))
    predicted = model.tuning.decision.apply(chances)
    assert state.test is not None
    units = known if state.units is None else state.units[state.test.rows[known]]
    units, rng, resampled = pd.factorize(units)[0], np.random.default_rng(plan.seed), []
    for _ in range(_RESAMPLES):
        # Random weights (Rubin 1981) lose no rare class, as drawing rows would. A group has one.
        weights = truth.weights * rng.exponential(size=units.max() + 1)[units]
        resampled.append(scorer.scores(Truth(truth.y, weights), chances, predicted)[0])
    low, high = (pd.DataFrame(resampled).quantile(end) for end in (0.025, 0.975))
    found = scorer.scores(truth, chances, predicted)[0]
    intervals = {
        x: Interval(v, min(v, float(low[x])), max(v, float(high[x]))) for x, v in found.items()
    }
    return intervals, scorer.confusion(truth, predicted)


def _drawn(fork: State, plan: Plan, candidate: Candidate) -> Iterator[State]:
    for steps in candidate.draws():
        state = fork
        for stage in stages(plan, steps, fork):
            state = stage.state
        yield state


def _sorted_positions(values: np.ndarray) -> list[int]:
    is_mixed = len(set(map(type, values))) > 1
    return sorted(range(len(values)), key=lambda at: str(values[at]) if is_mixed else values[at])
