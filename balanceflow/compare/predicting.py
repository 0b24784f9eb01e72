"""Fits a recipe as it is written, and scores a file of new rows."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from balanceflow.apply.fitted import fitted_document
from balanceflow.apply.new_rows import read_new_rows
from balanceflow.compare.candidates import state_after
from balanceflow.compare.comparing import compare_from
from balanceflow.compare.folds import fold_steps, fork_position
from balanceflow.compare.results import OperatingPoint
from balanceflow.errors import DataError
from balanceflow.io.files import input_files
from balanceflow.io.formats import format_of
from balanceflow.io.write.staging import Staging
from balanceflow.io.write.table import Columns
from balanceflow.output_guard import guard_files
from balanceflow.recipe.compare_keys import rebalances
from balanceflow.recipe.plan import Plan
from balanceflow.registry import Registry
from balanceflow.runner.execution import stages
from balanceflow.table.storage import LocalCells


@dataclass(frozen=True)
class Predicted:
    rows: int
    columns: list[str]
    decisions: dict[str, int]
    """New rows by predicted label."""
    threshold: float | None
    operating_point: OperatingPoint
    labels: list[str]
    notes: list[str]


def predict(
    plan: Plan,
    registry: Registry,
    new: str,
    out: Path,
    staging: Staging,
    *,
    format: str | None,
    reading: Mapping[str, Any],
    accept_shift: bool,
) -> Predicted:
    """Stage the predictions for `out`. Of several models, the best in cross-validation is used."""
    format = format_of(str(out), format)
    for file in input_files(new, Path.cwd()):
        staging.protect(file, "the new rows")
    guard_files(plan, staging, exports=False, also=out)
    plan, notes = replace(plan, keeps_loaded=True), list[str]()
    for stage in stages(plan, plan.steps[: fork_position(plan.steps)]):
        notes += stage.notes
        if stage.planned is plan.steps[0]:
            loaded_ids = list(stage.state.roles.carried)
    for path in stage.state.origin.inputs:
        staging.protect(path, "an input")
    plain = state_after(plan, [x for x in fold_steps(plan.steps) if x.step.apply], stage.state)[0]
    try:
        loaded = read_new_rows(new, plan, reading, fitted_document(plain, plan))
    except DataError as error:
        error.fix += " For this file alone, give a key as --read KEY=VALUE." * ("`" in error.fix)
        raise
    judgement = compare_from(stage.state, plan, registry, batch=len(loaded.frame))
    model, point, decision = judgement.model, judgement.operating_point, judgement.model.decision
    notes += [*judgement.notes, *loaded.notes]
    if any(rebalances(each.step) for each in plan.steps):
        point = replace(point, candidate="recipe")
    if not judgement.beats_chance:
        notes.append("In cross-validation, this model did not beat a constant prediction.")
    frame, chances = model.scored(loaded.frame, accept_shift, notes.extend, loaded.name_row)
    codes = decision.apply(chances)
    if plan.compare.budget:
        chance, is_flagged = chances[:, decision.positive], codes == decision.positive
        point = replace(point, threshold=float(chance[is_flagged].min(initial=1)))
        if tied := np.count_nonzero(chance[~is_flagged] >= point.threshold):
            notes.append(
                f"{tied:,} rows are as likely as the last one flagged, but come later in the "
                "file, when the budget is used up."
            )
    own: dict[str, Any] = (
        {"probability": chances[:, decision.positive]}
        if point.positive
        else {f"probability_{label}": chances[:, code] for code, label in enumerate(model.labels)}
    )
    own["decision"] = model.values[codes]
    # As they were read, too, since a step may have dropped them.
    ids = {name: loaded.frame[name] for name in loaded_ids if name in loaded.frame}
    carried = (
        x for x, column in plain.roles.columns.items() if column.role in ("carried", "group")
    )
    ids |= {name: frame[name] for name in carried if name in frame}
    table = pd.DataFrame(ids).reset_index(drop=True)
    if table.columns.empty:
        table = pd.DataFrame({"row": np.arange(1, len(frame) + 1)})
    while any(name in table for name in own):
        own = {f"model_{name}": values for name, values in own.items()}
    table = pd.concat([table, pd.DataFrame(own)], axis=1)
    names = list(table.columns)
    LocalCells(table).export(out, format, Columns(names[-1], names[: -len(own)]), staging)
    counts = np.bincount(codes, minlength=len(model.labels)).tolist()
    decisions = dict(zip(model.labels, counts, strict=True))
    return Predicted(
        len(table), names, decisions, point.threshold, point, list(model.labels), notes
    )
