"""Sample weights: reads and checks their column, and runs the steps that change it."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from balanceflow.errors import DataError
from balanceflow.runner.state import Part, State
from balanceflow.table.columns import floats
from balanceflow.table.roles import Roles

DEFAULT_NAME = "sample_weight"


def check_weights(state: State) -> None:
    if (name := state.roles.weight) is None:
        return
    if state.roles.types[name] not in ("number", "integer"):
        raise DataError(f"The weight {name!r} does not hold numbers.", "Name a number column.")
    for part in state.parts.values():
        weights = part.cells.summarise({name: floats})[name]
        if len(bad := np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))):
            first = "missing" if np.isnan(weights[bad[0]]) else f"{weights[bad[0]]:g}"
            raise DataError(
                f"The weight {name!r} is missing, negative or infinite in {len(bad):,} of the "
                f"rows. At {state.origin.name_row(int(part.rows[bad[0]]))} it is {first}.",
                "Correct the weights or the step that changed them, or remove those rows first "
                "with `filter` or `drop_missing`.",
            )


def refuse_weight_among(names: Iterable[str | None], roles: Roles, job: str) -> None:
    if roles.weight and roles.weight in names:
        raise DataError(
            f"{roles.weight!r} is the weight, so it cannot also be {job}.",
            "Name another column for one of the two.",
        )


def reweighted(state: State, factors: np.ndarray) -> State:
    """The training rows' weights times `factors`. Held-out rows keep theirs, or get 1."""
    name = state.roles.weight or DEFAULT_NAME
    if state.roles.weight is None:
        if name in state.roles.types:
            raise DataError(
                f"The table already has a column {name!r}.",
                f"If it holds weights, add `weight: {name}` to the recipe. If not, `rename` it.",
            )
        state = state.with_parts(lambda part: part.cells.assign(name, np.ones(len(part.rows))))
    weights = state.train.cells.summarise({name: floats})[name] * factors
    train = Part(state.train.cells.assign(name, weights), state.train.rows)
    roles = replace(state.roles, types={**state.roles.types, name: "number"})
    roles = roles.given([name], "weight")
    return replace(state, train=train, roles=roles, revision=state.revision + 1)
