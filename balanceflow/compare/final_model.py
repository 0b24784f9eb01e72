"""A candidate fitted to all the training rows, for new rows and for the test rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags, TargetTags

from balanceflow.apply.fitted import fitted_document
from balanceflow.apply.treatment import treat
from balanceflow.compare.metrics import Scorer, Truth
from balanceflow.compare.models import FittedModel
from balanceflow.compare.results import CandidateResult, Interval
from balanceflow.compare.trial import Setup, truth_of
from balanceflow.errors import DataError
from balanceflow.estimators.fitted import HoldsSteps
from balanceflow.estimators.frames import as_table
from balanceflow.estimators.notes import warn_once
from balanceflow.estimators.thresholds import Decision
from balanceflow.io.options import row_number
from balanceflow.messages import Note
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.runner.state import State

_RESAMPLES = 400


class FinalModel(HoldsSteps):
    """The recipe's steps and a regressor. It takes raw rows."""

    kind = "regressor"

    def __init__(
        self, draws: Sequence[State], plan: Plan, planned: PlannedStep, labels: tuple[str, ...]
    ) -> None:
        self.labels, self.documents = labels, [fitted_document(state, plan) for state in draws]
        self.models = [
            FittedModel(planned, x, labels, plan, None, lambda said: None) for x in draws
        ]
        self._plan = Plan(plan.target, tuple(x for x in plan.steps if x.step.apply))

    def predict(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        return self.scored(as_table(rows)[0], accept_shift)[1].ravel()

    def scored(
        self,
        rows: pd.DataFrame,
        accept_shift: bool,
        tell: Callable[[list[str]], None] = warn_once,
        name_row: Callable[[int], str] = row_number,
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The rows after the steps, and their values, or probabilities in the order of `labels`."""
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
        return np.asarray(total) / len(frames)

    def __sklearn_tags__(self) -> Tags:
        return Tags(self.kind, TargetTags(required=True))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.models[0].estimator!r})"


class FinalClassifier(FinalModel):
    """The recipe's steps, a classifier, its calibration and its decision."""

    kind = "classifier"

    def __init__(self, decision: Decision, draws: Sequence[State], *fitting: Any) -> None:
        super().__init__(draws, *fitting)
        self.decision, state = decision, draws[0]
        codes, first = np.unique(state.classes.ordered(self.labels).codes, return_index=True)
        values = state.train.cells.take(first).frame()[state.roles.target].tolist()
        value_of = dict(enumerate(self.labels)) | dict(zip(codes.tolist(), values, strict=True))
        self.values = pd.Index(list(value_of.values())).to_numpy()
        """The target's own value for each of `labels`."""
        is_mixed = len(set(map(type, self.values))) > 1
        self._order = np.argsort(self.values.astype(str) if is_mixed else self.values)
        self.classes_, self.threshold_ = self.values[self._order], decision.threshold

    def predict_proba(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        """Calibrated probabilities, a column for each of `classes_`."""
        return self.scored(as_table(rows)[0], accept_shift)[1][:, self._order]

    def predict(self, rows: Any, *, accept_shift: bool = False) -> np.ndarray:
        chances = self.scored(as_table(rows)[0], accept_shift)[1]
        codes = replace(self.decision, threshold=self.threshold_).apply(chances)
        return np.asarray(self.values[codes])

    def of_treated(self, frames: Sequence[pd.DataFrame]) -> np.ndarray:
        return self.decision.calibration.apply(super().of_treated(frames))


def tested(
    model: FinalModel, entry: CandidateResult, draws: Sequence[State], setup: Setup, note: Note
) -> tuple[dict[str, Interval], CandidateResult]:
    """Each metric on the test rows with its bootstrap interval, and `entry` as scored on them."""
    state, frames = draws[0], [each.parts["test"].cells.frame() for each in draws]
    y = state.target.classes(frames[0][state.roles.target]).ordered(model.labels).codes
    if len(known := np.flatnonzero(y >= 0)) < len(y):
        lacking = "value of the target" if state.rare else "class that was trained on"
        note(f"{len(y) - len(known):,} test rows have no {lacking}, and no score.")
    truth, scorer = Truth(*(each[known] for each in truth_of(state, y))), setup.scorer
    outputs = model.of_treated(frames)[known]
    rng = np.random.default_rng(setup.plan.seed)
    if isinstance(scorer, Scorer):
        assert isinstance(model, FinalClassifier)
        weighed, predicted = np.unique(truth.y[truth.weights > 0]), model.decision.apply(outputs)
        if len(weighed) < 2 or scorer.positive not in (None, *weighed):
            raise DataError(
                "The test rows lack the rare class or all the others, so they cannot be scored.",
                "Give `split` a larger `test`, or check the labels of the test rows.",
            )
        if absent := len(scorer.labels) - len(weighed):
            note(f"{absent:,} classes have no test row. Averages over the classes count them as 0.")
        for text in scorer.budget_notes(scorer.spent(predicted, truth.weights), "the test rows"):
            note(text)
        found = scorer.scores(truth, outputs, predicted)[0]
        score = _with_prior(scorer, truth, outputs, predicted, rng)
        entry = replace(entry, confusion=scorer.confusion(truth, predicted))
    else:
        found, score = scorer.errors(truth, outputs), partial(scorer.errors, values=outputs)
    units = known if state.units is None else state.units[state.parts["test"].rows[known]]
    units, resampled = pd.factorize(units)[0], []
    for _ in range(_RESAMPLES):
        # Random weights (Rubin 1981) lose no rare class, as drawing rows would. A group has one.
        weights = truth.weights * rng.exponential(size=units.max() + 1)[units]
        resampled.append(score(Truth(truth.y, weights)))
    low, high = (pd.DataFrame(resampled).quantile(end).to_dict() for end in (0.025, 0.975))
    intervals = {x: Interval(v, min(v, low[x]), max(v, high[x])) for x, v in found.items()}
    return intervals, replace(entry, scores=(replace(entry.scores[0], deployed=found),))


def _with_prior(
    scorer: Scorer,
    truth: Truth,
    outputs: np.ndarray,
    predicted: np.ndarray,
    rng: np.random.Generator,
) -> Callable[[Truth], dict[str, float]]:
    """Scores resampled rows, with part of a right and of a wrong row added for each class.

    Or else 3 hits of 3 would prove a recall of 1. For two classes this is Jeffreys's prior.
    """
    codes = np.unique(truth.y[truth.weights > 0])
    if scorer.positive is not None:
        codes = np.array([scorer.positive, codes[codes != scorer.positive][0]])
    y, called = np.r_[codes, codes], np.r_[codes, np.roll(codes, 1)]
    usual = np.bincount(truth.y, truth.weights)[y] / np.bincount(truth.y)[y]
    all_outputs = np.r_[outputs, outputs[outputs.argmax(axis=0)[called]]]

    def score(rows: Truth) -> dict[str, float]:
        more = Truth(np.r_[rows.y, y], np.r_[rows.weights, rng.gamma(1 / len(codes), usual)])
        found = scorer.scores(more, all_outputs, np.r_[predicted, called])[0]
        # A loss has no ceiling, so one made-up blunder could outweigh all the real rows.
        return found | scorer.of_probabilities(rows, outputs)

    return score
