"""A candidate fitted to all the training rows, for new rows and for the test rows."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags, TargetTags

from balanceflow.apply.fitted import fitted_document
from balanceflow.apply.treatment import treat
from balanceflow.compare.metrics import Scorer, Truth
from balanceflow.compare.models import FittedModel
from balanceflow.compare.results import Interval
from balanceflow.compare.trial import truth_of
from balanceflow.errors import DataError
from balanceflow.estimators.decisions import Decision
from balanceflow.estimators.fitted import HoldsSteps
from balanceflow.estimators.frames import as_table
from balanceflow.estimators.notes import warn_once
from balanceflow.io.options import row_number
from balanceflow.messages import Note
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.state import State

_RESAMPLES = 400


class FinalModel(HoldsSteps):
    """The recipe's steps, a classifier, its calibration and its decision. It takes raw rows."""

    def __init__(
        self,
        draws: Iterable[State],
        plan: Plan,
        planned: PlannedStep,
        labels: tuple[str, ...],
        decision: Decision,
    ) -> None:
        self.documents, self.models, self.labels, self.decision = [], [], labels, decision
        self._plan = Plan(plan.target, tuple(x for x in plan.steps if x.step.apply))
        for state in draws:
            self.models.append(FittedModel(planned, state, labels, plan, None, lambda said: None))
            self.documents.append(fitted_document(state, plan))
        codes, first = np.unique(state.classes.ordered(labels).codes, return_index=True)
        values = state.train.cells.take(first).frame()[state.roles.target].tolist()
        value_of = dict(enumerate(labels)) | dict(zip(codes.tolist(), values, strict=True))
        self.values = pd.Index(list(value_of.values())).to_numpy()
        """The target's own value for each of `labels`."""
        is_mixed = len(set(map(type, self.values))) > 1
        self._order = np.argsort(self.values.astype(str) if is_mixed else self.values)
        self.classes_, self.threshold_ = self.values[self._order], decision.threshold

    def predict_proba(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        return self.scored(as_table(rows)[0], accept_shift)[1][:, self._order]

    def predict(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        decision = replace(self.decision, threshold=self.threshold_)
        return np.asarray(
            self.values[decision.apply(self.scored(as_table(rows)[0], accept_shift)[1])]
        )

    def scored(
        self,
        rows: pd.DataFrame,
        accept_shift: bool,
        tell: Callable[[list[str]], None] = warn_once,
        name_row: Callable[[int], str] = row_number,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows after the steps, and their probabilities in the order of `labels`."""
        frames = []
        for at, fitted in enumerate(self.documents):
            if not at or fitted["steps"] != self.documents[at - 1]["steps"]:
                frame, notes = treat(
                    rows, fitted, self._plan, accept_shift=accept_shift, name_row=name_row
                )
            frames.append(frame)
        tell(notes)
        return frame, self.of_treated(frames) if len(rows) else np.zeros((0, len(self.labels)))

    def of_treated(self, frames: Sequence[pd.DataFrame]) -> np.ndarray:
        """From the rows as each bag's steps left them."""
        total = sum(model.predict(x) for model, x in zip(self.models, frames, strict=True))
        return self.decision.calibration.apply(np.divide(total, len(frames)))

    def __sklearn_tags__(self) -> Tags:
        return Tags("classifier", TargetTags(required=True))

    def __repr__(self) -> str:
        return f"FinalModel({self.models[0].estimator!r}, threshold={self.threshold_})"


def tested(
    model: FinalModel, draws: Sequence[State], seed: int, scorer: Scorer, note: Note
) -> tuple[dict[str, Interval], np.ndarray]:
    """Each metric on the test rows with its bootstrap interval, and the confusion matrix."""
    state, frames = draws[0], [each.parts["test"].cells.frame() for each in draws]
    y = state.target.classes(frames[0][state.roles.target]).ordered(scorer.labels).codes
    if len(known := np.flatnonzero(y >= 0)) < len(y):
        note(f"{len(y) - len(known):,} test rows have no class that was trained on, and no score.")
    truth = Truth(*(each[known] for each in truth_of(state, y)))
    weighed = np.unique(y[known][truth.weights > 0])
    if len(weighed) < 2 or scorer.positive not in (None, *weighed):
        raise DataError(
            "The test rows lack the rare class or all the others, so they cannot be scored.",
            "Give `split` a larger `test`, or check the labels of the test rows.",
        )
    if absent := len(scorer.labels) - len(weighed):
        note(f"{absent:,} classes have no test row. Averages over the classes count them as 0.")
    predicted = model.decision.apply(chances := model.of_treated(frames)[known])
    for text in scorer.budget_notes(scorer.spent(predicted, truth.weights), "the test rows"):
        note(text)
    units = known if state.units is None else state.units[state.parts["test"].rows[known]]
    units, rng, resampled = pd.factorize(units)[0], np.random.default_rng(seed), []
    for _ in range(_RESAMPLES):
        # Random weights (Rubin 1981) lose no rare class, as drawing rows would. A group has one.
        weights = truth.weights * rng.exponential(size=units.max() + 1)[units]
        resampled.append(scorer.scores(Truth(truth.y, weights), chances, predicted)[0])
    low, high = (pd.DataFrame(resampled).quantile(end).to_dict() for end in (0.025, 0.975))
    found = scorer.scores(truth, chances, predicted)[0]
    intervals = {x: Interval(v, min(v, low[x]), max(v, high[x])) for x, v in found.items()}
    return intervals, scorer.confusion(truth, predicted)
