"""Finds what one column says about another in all real rows, and holds new rows to it."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from balanceflow.neighbors.workers import each
from balanceflow.table.before_fitting import Past
from balanceflow.table.matrix import Rows
from balanceflow.table.orderings import Ordering, orderings_in, unbroken
from balanceflow.table.profile import Profile
from balanceflow.table.storage import Cells

_MOST_COLUMNS = 300
_MOST_WORDS = 2000
_MOST_ROWS, _THREADED_ROWS = 50_000, 20_000
_MOST_COMPARISONS = 2 * 10**8
_FALSE_RULES = 0.01
"""How many rules chance alone may give a table, at most."""
_PROBED_VALUES, _PROBED_ROWS = 64, 8
_FEW_DISTINCT_ROWS = 0.05


class Fixing(NamedTuple):
    """What the values of one column fix. Columns are indexes into `Rules.names`."""

    column: int
    when: np.ndarray
    shares: np.ndarray
    """Of the rows, for each of `when`."""
    others: np.ndarray
    then: np.ndarray
    """For each of `others`, the value that each of `when` fixes, or NaN."""
    is_total: np.ndarray
    """For each of `others`, whether every value fixes it."""

    def broken(self, lines: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each breach: its place in `others`, its row, and its place in `when`."""
        place = np.searchsorted(self.when[:-1], lines[self.column])
        rows = np.flatnonzero(self.when[place] == lines[self.column])
        found, fixed = lines[self.others].take(rows, 1), self.then.take(place[rows], 1)
        other, at = np.nonzero((found < fixed) | (found > fixed))  # a missing value breaks nothing
        return other, rows[at], place[rows[at]]


@dataclass(frozen=True)
class Rules:
    names: Sequence[str] = ()
    fixings: Sequence[Fixing] = ()
    unsearched: int = 0
    """How many columns were left out, since the table is too wide."""
    orderings: Sequence[Ordering] = ()

    def reverted(self, new: np.ndarray, base: np.ndarray, tied: Collection[str] = ()) -> np.ndarray:
        """Which cells must be their base row's, given both as `Profile.read` gives them.

        Both cells of a broken rule go back, and the `tied` columns only together.
        """
        together = [line for line, name in enumerate(self.names) if name in tied]
        back, rows = np.zeros(new.shape, bool), np.arange(new.shape[1])
        before, lines = back.copy(), new
        while len(rows):
            after = before.copy()
            for fixing in self.fixings:
                other, at, _ = fixing.broken(lines)
                after[fixing.column, at] = after[fixing.others[other], at] = True
            named = dict(zip(self.names, lines, strict=True))
            for ordering in self.orderings:
                after[[*map(self.names.index, ordering[:2])]] |= ordering.broken(named)
            after[together] = after[together].any(axis=0)
            back[:, rows] = after
            rows = rows[(after != before).any(axis=0)]
            before = back.take(rows, 1)
            lines = np.where(before, base.take(rows, 1), new.take(rows, 1))
        return back

    def listed(self, profile: Profile, moving: Collection[str]) -> Iterator[dict[str, Any]]:
        """As JSON data, those that involve a `moving` column. Copied cells cannot break a rule."""
        for fixing in self.fixings:
            name = self.names[fixing.column]
            for other, then, is_total in zip(*fixing[-3:], strict=True):
                fixed, has = self.names[other], ~np.isnan(then)
                if has.any() and (name in moving or fixed in moving):
                    when, then = fixing.when[has][:5], then[has][:5]
                    pairs = zip(_cells(profile, name, when), _cells(profile, fixed, then))  # noqa: B905
                    rule = {"kind": "fixes", "column": name, "fixes": fixed}
                    size: dict[str, Any] = {"always": bool(is_total), "values": int(has.sum())}
                    size["share"] = round(float(fixing.shares[has].sum()), 4)
                    yield rule | size | {"examples": [list(pair) for pair in pairs]}
        for lesser, greater, *_ in self.orderings:
            yield {"kind": "at_most", "column": lesser, "at_most": greater}


def rule_key(rule: Mapping[str, Any]) -> tuple[Any, ...]:
    """Equal for listed rules of one kind about the same columns."""
    return rule["kind"], rule["column"], rule.get(rule["kind"])


def _cells(profile: Profile, name: str, values: np.ndarray) -> list[Any]:
    if name in profile.categories:
        return [str(level) for level in profile.categories[name].values[values.astype(int)]]
    offset = profile.numbers.offsets.get(name, 0)
    return [int(x) + offset if x.is_integer() else x for x in values.tolist()]


def rules_of(cells: Cells, rows: np.ndarray, profile: Profile, past: Past) -> Rules:
    """`rows` has each row's number in the ledger."""
    filled = {name: np.flatnonzero(np.isin(rows, at)) for name, at in past.missing.items()}
    rules, numbers = _fixing_rules(cells, profile, filled), profile.numbers
    if np.count_nonzero(numbers.figures["mostly_zero"]) > _MOST_WORDS:
        return rules
    chosen = np.zeros(len(numbers), bool)
    chosen[np.argsort(numbers.figures["two_valued"], kind="stable")[:_MOST_COLUMNS]] = True
    chosen[[numbers.index[name] for name in numbers.offsets if name in numbers.index]] = False
    if len(numbers := numbers.where(chosen)) < 2:
        return rules

    def sample(names: list[str], most: int) -> np.ndarray:
        sampled, lines = _sample(cells, profile, names, len(names), most)
        return _unfilled(lines, sampled, names, filled)

    if orderings := orderings_in(sample, numbers, past, _bar(len(numbers))):
        orderings = unbroken(orderings, cells, profile, filled)
    used = dict.fromkeys([*rules.names, *(name for x in orderings for name in x[:2])])
    return replace(rules, names=list(used), orderings=orderings)


def _sample(
    cells: Cells, profile: Profile, names: list[str], searched: int, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """Evenly spaced rows, and a line of their values for each column."""
    count = min(len(cells), most, _MOST_COMPARISONS // searched**2)
    rows = np.arange(count) * len(cells) // count
    sample = cells if count == len(cells) else cells.take(rows)
    lines = np.hstack(sample.stretches(partial(profile.read, names=names)))
    lines[~np.isfinite(lines)] = np.nan
    return rows, lines


def _unfilled(
    lines: np.ndarray, rows: np.ndarray, names: list[str], filled: Mapping[str, np.ndarray]
) -> np.ndarray:
    before = lines.copy() if filled else lines
    for line, name in enumerate(names):
        if name in filled:
            before[line, np.isin(rows, filled[name])] = np.nan
    return before


def _bar(columns: int) -> float:
    return float(np.log(columns * (columns - 1) / _FALSE_RULES))


def _fixing_rules(cells: Cells, profile: Profile, filled: Mapping[str, np.ndarray]) -> Rules:
    """`filled` has, by column, the rows whose cell was missing before a step filled it."""
    names, unsearched = _candidates(profile)
    if len(names) < 2:
        return Rules(unsearched=unsearched)
    # A few of the other columns tell copies of a row from rows that only agree in these.
    others = [name for name in profile.numbers.names[: len(names) + 4] if name not in names][:4]
    rows, lines = _sample(cells, profile, [*names, *others], len(names), _MOST_ROWS)
    fixings = _found(lines, len(names))
    if len(rows) < len(cells) and fixings:
        breaches = cells.stretches(partial(_breaches, profile=profile, rules=Rules(names, fixings)))
        for fixing, *broken in zip(fixings, *breaches, strict=True):
            is_broken = np.any(broken, axis=0)
            fixing.then[is_broken] = np.nan
            fixing.is_total[is_broken.any(axis=1)] = False
    before = _unfilled(lines, rows, names, filled)
    if filled and not np.array_equal(before, lines, equal_nan=True):
        fixings += _found(before, len(names))
    used = np.unique([line for x in fixings for line in (x.column, *x.others)]).astype(int)
    place: Any = partial(np.searchsorted, used)
    fixings = [x._replace(column=int(place(x.column)), others=place(x.others)) for x in fixings]
    return Rules([names[line] for line in used], fixings, unsearched)


def _candidates(profile: Profile) -> tuple[list[str], int]:
    """The columns that repeat values. Of too many, those with the fewest; of a text, none."""
    figures = profile.numbers.figures
    is_sparse = figures["mostly_zero"]
    repeating = (figures["count"] > 0) | figures["two_valued"] | is_sparse
    total = int(np.count_nonzero(repeating)) + len(profile.categories)
    if np.count_nonzero(is_sparse) > _MOST_WORDS:
        return [], total
    chosen = np.flatnonzero(repeating & ~(is_sparse & (total > _MOST_COLUMNS)))
    chosen = chosen[np.argsort(figures["count"][chosen], kind="stable")]
    names = [*profile.categories, *(profile.numbers.names[x] for x in chosen[:_MOST_COLUMNS])]
    return names[:_MOST_COLUMNS], max(0, total - len(names[:_MOST_COLUMNS]))


def _breaches(rows: Rows, profile: Profile, rules: Rules) -> list[np.ndarray]:
    lines, marks = profile.read(rows, rules.names), []
    for fixing in rules.fixings:
        other, _, place = fixing.broken(lines)
        marks.append(np.zeros(fixing.then.shape, bool))
        marks[-1][other, place] = True
    return marks


def _found(lines: np.ndarray, searched: int) -> list[Fixing]:
    least = 2 if lines.shape[1] > _THREADED_ROWS else len(lines) + 1
    coded = each(pd.factorize, list(lines), least)
    codes = np.array([line for line, _ in coded], np.int32)
    key = np.zeros(codes.shape[1], np.int64)
    for line in codes:
        key = key * 1_000_003 + line
    is_first = ~pd.Index(key).duplicated()
    # Copies of a row are no further evidence, unless the table holds little else.
    codes = codes[:searched].compress(is_first | (is_first.mean() < _FEW_DISTINCT_ROWS), axis=1)
    sizes = [np.bincount(line + 1, minlength=2)[1:] for line in codes]
    starts = np.cumsum([0, *map(len, sizes)])[:-1, None]
    surprise = np.concatenate([np.log(max(1, x.sum()) / np.maximum(x, 1)) for x in sizes])
    bar = _bar(searched)
    fixings = []
    found = each(
        lambda x: _fixed_by(x, codes, sizes[x], surprise, starts, bar), range(searched), least
    )
    for column, (others, fixed, is_total) in enumerate(found):
        if len(others):
            values = coded[column][1]
            kept = np.flatnonzero((fixed >= 0).any(axis=0))
            kept = kept[np.argsort(values[kept])]
            then = [np.append(coded[x][1], np.nan)[y[kept]] for x, y in zip(others, fixed)]  # noqa: B905
            shares = sizes[column][kept] / codes.shape[1]
            fixings.append(Fixing(column, values[kept], shares, others, np.array(then), is_total))
    return fixings


def _fixed_by(
    column: int,
    codes: np.ndarray,
    size: np.ndarray,
    surprise: np.ndarray,
    starts: np.ndarray,
    bar: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The columns that it fixes; the code that each of its values fixes there, or -1; `is_total`.

    That n rows share a value whose share is s has a chance of s^(n-1). Its negative logarithm,
    the evidence, must pass `bar`: for all values together, or for one value among them.
    """
    repeated = np.flatnonzero(size > 1)
    if not len(repeated):
        return repeated, repeated, repeated
    own = codes[column]
    order = np.argsort((own + 1).astype(np.uint16), kind="stable")[len(own) - size.sum() :]
    first = np.cumsum(size) - size
    bar_for_one, may_be_total = bar + np.log(len(repeated)), 2 * size[repeated].sum() >= size.sum()

    # A few rows of the commonest values rule out nearly all columns.
    top = repeated[np.argsort(-size[repeated], kind="stable")[:_PROBED_VALUES]]
    probe = codes[
        :, order[first[top] + np.arange(_PROBED_ROWS)[:, None] * size[top] // _PROBED_ROWS]
    ]
    code = probe.max(axis=1)
    agree = code.view(np.uint32) == probe.view(np.uint32).min(axis=1)  # -1 is missing, and ignored
    evidence = np.where(agree & (code >= 0), (size[top] - 1) * surprise[starts + code], 0)
    hopeful = (evidence > bar_for_one).any(axis=1) | (agree.all(axis=1) & may_be_total)
    hopeful[column] = False
    others = np.flatnonzero(hopeful)
    if not len(others):
        return others, others, others

    grouped = codes[others].take(order, axis=1)
    code = np.maximum.reduceat(grouped, first, axis=1)
    agree = code.view(np.uint32) == np.minimum.reduceat(grouped.view(np.uint32), first, axis=1)
    known = size if grouped.min() >= 0 else np.add.reduceat(grouped >= 0, first, axis=1, dtype=int)
    evidence = np.where(agree & (code >= 0), (known - 1) * surprise[starts[others] + code], 0)
    is_total = agree.all(axis=1) & may_be_total & (evidence.sum(axis=1) > bar)
    holds = (evidence > bar_for_one) | is_total[:, None]
    # A column that has one value wherever this one has any is kept so by copying missing values.
    kept = holds.any(axis=1) & ~(grouped == grouped[:, :1]).all(axis=1)
    return others[kept], np.where(holds, code, -1)[kept], is_total[kept]
