"""Finds the rows that a split or fold must keep together: those of one id, and copies."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd

from balanceflow.errors import DataError
from balanceflow.messages import Message
from balanceflow.names import listing
from balanceflow.table.columns import MISSING, floats, level_codes
from balanceflow.table.copies import copy_codes
from balanceflow.table.identifiers import IDENTIFIER, id_kind
from balanceflow.table.roles import LISTED, Roles
from balanceflow.table.storage import Cells

_FEWEST_PEOPLE = 5
_MANY_GROUPS = 20
_SMALL_GROUP = 0.1
"""As a share of the rows."""
_MOST_GROUPS = 0.8
_BEYOND_CHANCE = 3.5
"""In roots of the expected count, each of which is at least 1.4 standard deviations."""
_MOST_ROWS_TO_JUDGE = 50_000
_CELLS_AT_A_TIME = 1_000_000

IS_IT_A_GROUP = (
    "The column {column!r} behaves like an id: it has many small groups of rows, whose labels "
    "agree far beyond chance. With a group on both sides, scores would be too high."
)


@dataclass(frozen=True)
class Related:
    columns: tuple[str, ...] = ()
    units: np.ndarray | None = None
    """A number for each row, equal where rows stay together; None if each is on its own."""
    keys: Mapping[str | None, np.ndarray] = field(default_factory=dict)
    """Each row's code in each of `columns`, and under None its set of copies; or `MISSING`."""

    @property
    def group(self) -> str | list[str]:
        """As a recipe would write it."""
        return self.columns[0] if len(self.columns) == 1 else list(self.columns)

    def __str__(self) -> str:
        parts = []
        for name, codes in self.keys.items():
            missing = int((codes == MISSING).sum())
            if name is None:
                parts.append(f"the copies of a row ({len(codes) - missing:,} rows have one)")
            else:
                alone = f" ({missing:,} rows have none, and each goes its own way)" * bool(missing)
                parts.append(f"the rows of each {name!r}{alone}")
        return " and ".join(parts)


def find_related(
    cells: Cells,
    roles: Roles,
    y: np.ndarray,
    group: Sequence[str] | None = None,
    *,
    asks: bool = True,
) -> Related:
    """By the columns of `group`, or else by every id that repeats. `asks` makes doubt an error."""
    keys = _codes(cells, roles, group) if group is not None else _repeating_ids(cells, roles)
    features = [x for x in roles.features if x not in keys and id_kind(x) not in ("person", "id")]
    if (copies := copy_codes(cells, features, y)) is not None:
        keys[None] = copies
    units = _joined(list(keys.values()))
    if group is None:
        open_names = [
            name
            for name, column in roles.columns.items()
            if column.type in ("integer", "category")
            and name not in keys
            and (
                column.reason == LISTED
                or (asks and column.role == "feature" and not column.declared)
            )
        ]
        # One at a time, since whatever is fixed for a person behaves like the person's id.
        while name := _most_like_an_id(cells, roles, open_names, y, units):
            if name not in roles.carried:
                raise DataError(
                    Message(IS_IT_A_GROUP, column=name),
                    f"If it names a person or thing, write `- split: {{group: {name}}}` or list it "
                    f"under `carry`. If it is a feature, declare `types: {{{name}: "
                    f"{roles.types[name]}}}` in `load`.",
                )
            open_names.remove(name)
            keys |= _codes(cells, roles, [name])
            units = _joined(list(keys.values()))
    columns = tuple(name for name in keys if name is not None)
    most = 0 if units is None else int(np.bincount(units).max())
    if group is not None or not columns or 2 * most <= len(y):
        return Related(columns, units, keys)
    if not asks:
        return Related(columns, None, keys)
    raise DataError(
        f"Rows that share a value of {listing(map(repr, columns))} must stay on one side, "
        f"and that ties {most:,} of the {len(y):,} rows together.",
        f"Name the one that the model will meet anew, as in `- split: {{group: {columns[0]}}}`, "
        "or write `group: none`. In `load`, declare the type of one that is a feature, and list a "
        "value that means no id under `missing`.",
    )


def _codes(cells: Cells, roles: Roles, names: Sequence[str]) -> dict[str | None, np.ndarray]:
    coders = {x: partial(level_codes, loosely=x not in roles.declared) for x in names}
    return dict(cells.summarise(coders).items())


def _repeating_ids(cells: Cells, roles: Roles) -> dict[str | None, np.ndarray]:
    fewest = {}
    for name, column in roles.columns.items():
        if column.role not in ("feature", "carried", "group") or column.type in ("date", "other"):
            continue
        kind = id_kind(name)
        if kind == "person" or column.role == "group" or column.reason == IDENTIFIER:
            fewest[name] = _FEWEST_PEOPLE
        elif kind == "id" and (column.reason or not column.declared):
            fewest[name] = _MANY_GROUPS
    judges = {
        name: partial(_repeats, fewest=n, is_number=roles.types[name] == "number")
        for name, n in fewest.items()
    }
    return _codes(cells, roles, [name for name, found in cells.summarise(judges).items() if found])


def _repeats(column: pd.Series, fewest: int, is_number: bool) -> bool:
    values = column.dropna()
    if is_number and (floats(values) % 1 != 0).any():
        return False
    return bool(fewest <= values.nunique() < len(values))


def _joined(keys: Sequence[np.ndarray]) -> np.ndarray | None:
    """Rows are one unit if any chain of shared codes links them. Numbered as they appear."""
    if not keys:
        return None
    rows = np.arange(len(keys[0]))
    leaders = []
    for codes in keys:
        leader = np.empty(codes.max() + 2, np.int64)
        leader[codes] = rows
        leaders.append(np.where(codes == MISSING, rows, leader[codes]))
    units = leaders[0]
    if len(keys) > 1:
        from scipy.sparse import coo_array, csgraph

        ends = np.tile(rows, len(keys)), np.concatenate(leaders)
        links = coo_array((np.ones(len(ends[0]), bool), ends), shape=(len(rows), len(rows)))
        units = csgraph.connected_components(links, directed=False)[1]
    return np.asarray(pd.factorize(units)[0])


def _most_like_an_id(
    cells: Cells, roles: Roles, names: list[str], y: np.ndarray, units: np.ndarray | None
) -> str | None:
    if not names:
        return None
    # In random order, so that a file sorted by label shows nothing.
    rows = np.random.default_rng(0).permutation(len(y))[:_MOST_ROWS_TO_JUDGE]
    frame = pd.concat(cells.take(np.sort(rows)).collect(lambda part: part[names]))
    frame = frame.take(np.argsort(np.argsort(rows)))
    y, units = y[rows], rows if units is None else units[rows]
    width, evidence = max(1, _CELLS_AT_A_TIME // len(rows)), []
    for start in range(0, len(names), width):
        block = frame.iloc[:, start : start + width]
        evidence.append(_agreement(_ordered_codes(block, roles), y, units))
    best = int(np.argmax(strength := np.concatenate(evidence)))
    return names[best] if strength[best] >= _BEYOND_CHANCE else None


def _ordered_codes(block: pd.DataFrame, roles: Roles) -> np.ndarray:
    """A row for each column: whole numbers as they are, and levels in no meaningful order."""
    whole = np.array([roles.types[name] == "integer" for name in block.columns])
    values = np.empty(block.shape[::-1])
    values[whole] = block.loc[:, whole].to_numpy(np.float64, na_value=np.nan).T
    too_long = (np.abs(values) >= 2**53).any(axis=1)
    for at in np.flatnonzero(~whole | too_long):
        codes = level_codes(block.iloc[:, at])
        values[at] = np.where(codes == MISSING, np.nan, codes)
    return values


def _agreement(values: np.ndarray, y: np.ndarray, units: np.ndarray) -> np.ndarray:
    """For each column of many small groups, how far beyond chance labels agree inside them.

    Chance is the agreement with the next value's rows. So a measurement that foretells the label
    shows nothing, since its neighbouring values foretell the same.
    """
    ordered, size = np.sort(values, axis=1), values.shape[1]
    groups = (ordered[:, 1:] > ordered[:, :-1]).sum(axis=1) + 1
    reach = max(1, int(_SMALL_GROUP * size))
    has_large = (ordered[:, reach:] == ordered[:, :-reach]).any(axis=1)
    many = (groups >= _MANY_GROUPS) & (2 * groups**2 >= size) & ~has_large
    order = np.argsort(values[many], axis=1, kind="stable")
    same = ordered[many, 1:] == ordered[many, :-1]
    ends = np.where(same, size, np.arange(1, size))
    next_group = np.minimum.accumulate(ends[:, ::-1], axis=1)[:, ::-1]
    labels, unit = y[order], units[order]
    pairs = same & (unit[:, 1:] != unit[:, :-1]) & (next_group < size)
    inside = (pairs & (labels[:, :-1] != labels[:, 1:])).sum(axis=1)
    others = np.take_along_axis(labels, next_group % size, axis=1)
    differs = pairs & (labels[:, :-1] != others)
    across = differs.sum(axis=1)
    # A threshold or a band of values changes the label only once or twice.
    changes = (differs[:, :-1] & ~same[:, 1:]).sum(axis=1)
    # One odd neighbour counts for a whole group, so the table's own rate is the most expected.
    shares = np.bincount(y + 1) / size
    overall = pairs.sum(axis=1) * (1 - shares @ shares)
    # No measurement gives each value equally often. Ids may, and be numbered class by class.
    lengths = np.where(same, next_group - np.arange(size - 1), 0)
    usual = lengths == lengths.max(axis=1, initial=2, keepdims=True)
    is_planned = usual.sum(axis=1) >= _MOST_GROUPS * groups[many]
    expected = np.where(is_planned, overall, np.minimum(across, overall))
    strength = np.zeros(len(values))
    counts = (2 * inside <= expected) & (is_planned | (changes > 2))
    strength[many] = counts * (expected - inside) / np.sqrt(expected + 1)
    return strength
