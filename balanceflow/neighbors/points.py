"""Rows as a search sees them, and the one distance between them."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

# Differences within this many binary orders of 1 can be squared and summed in float64 as they are.
_SAFE_EXPONENT = 300
# Infinity marks an empty place, so no distance may reach it.
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True, eq=False)
class Points:
    """Finite `numbers` with a positive `scale` for each column, and category `codes`.

    Distances are multiplied by `unit`, a power of two, which changes no comparison. It is 1 unless
    squares would overflow or vanish. Left out, it is worked out from these rows; blocks of one
    table must share one (see `unit_for`).
    """

    numbers: np.ndarray
    scale: np.ndarray
    codes: np.ndarray
    unit: float = 0.0

    def __post_init__(self) -> None:
        for name, dtype in (("numbers", np.float64), ("scale", np.float64), ("codes", np.int32)):
            # `take` copies a whole array at each call, unless it is contiguous and aligned.
            object.__setattr__(self, name, np.require(getattr(self, name), dtype, ["C", "A", "E"]))
        if not self.unit:
            unit = unit_for(*extent(self.numbers), self.scale) if len(self) else 1.0
            object.__setattr__(self, "unit", unit)

    def __reduce__(self) -> tuple[type, tuple]:
        """Through the constructor, since arrays can come out of a message unaligned."""
        return Points, (self.numbers, self.scale, self.codes, self.unit)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray | slice) -> Points:
        if isinstance(rows, slice):
            return Points(self.numbers[rows], self.scale, self.codes[rows], self.unit)
        return Points(self.numbers.take(rows, 0), self.scale, self.codes.take(rows, 0), self.unit)

    @property
    def divisors(self) -> np.ndarray:
        return self.scale / self.unit

    @property
    def mismatch(self) -> float:
        """What each differing code adds to a squared distance."""
        return self.unit * self.unit


def extent(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value of each column."""
    # NumPy reduces long rows many times faster than short ones, so lay 64 rows end to end.
    whole, width = len(numbers) // 64, numbers.shape[1]
    if whole > 1:
        folded, rest = numbers[: whole * 64].reshape(whole, 64 * width), numbers[whole * 64 :]
        ends = [end.reshape(64, width) for end in (folded.min(axis=0), folded.max(axis=0))]
        numbers = np.concatenate([*ends, rest])
    return numbers.min(axis=0), numbers.max(axis=0)


def unit_for(low: np.ndarray, high: np.ndarray, scale: np.ndarray) -> float:
    """The unit for a table whose columns run from `low` to `high`."""
    spread = high / 2 - low / 2
    exponents = (np.frexp(spread)[1] - np.frexp(scale)[1])[spread > 0]
    if not len(exponents) or abs(widest := int(exponents.max())) <= _SAFE_EXPONENT:
        return 1.0
    # Stop where the square of the unit, the cost of a differing code, is still exact.
    return math.ldexp(1.0, min(max(_SAFE_EXPONENT - widest, -530), 490))


@np.errstate(over="ignore", under="ignore")
def squared(a: Points, rows: np.ndarray, b: Points, others: np.ndarray) -> np.ndarray:
    """The squared distance from each `a[rows]` to the matching `b[others]`.

    This is the definition: subtract, divide, square and add in column order in float64, then add
    the differing codes. Every other calculation in this package only rules pairs out.
    """
    total = np.zeros(len(rows))
    divisors = a.divisors
    step = max(512, 2**16 // max(1, len(divisors) + a.codes.shape[1]))
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        differences = a.numbers.take(rows[part], 0)
        differences -= b.numbers.take(others[part], 0)
        differences /= divisors
        differences *= differences
        running = total[part]
        for column in differences.T:
            running += column
        if a.codes.shape[1]:
            differing = a.codes.take(rows[part], 0) != b.codes.take(others[part], 0)
            running += differing.sum(axis=1) * a.mismatch
    return np.minimum(total, _LARGEST, out=total)


@np.errstate(over="ignore", under="ignore")
def squared_table(a: Points, b: Points) -> np.ndarray:
    """`squared` for every row of `a` against every row of `b`, to the same bits."""
    total = np.zeros((len(a), len(b)))
    differences = np.empty_like(total)
    for ours, theirs, divisor in zip(a.numbers.T, b.numbers.T.copy(), a.divisors, strict=True):
        np.subtract(ours[:, None], theirs, out=differences)
        differences /= divisor
        differences *= differences
        total += differences
    if a.codes.shape[1]:
        total += differing_codes(a.codes, b.codes) * a.mismatch
    return np.minimum(total, _LARGEST, out=total)


def ordered_sum(values: np.ndarray) -> float:
    """A sum in a fixed order, so that it is the same on every machine."""
    return float(values.cumsum()[-1]) if values.size else 0.0


def mean_distance(points: Points) -> float:
    """The mean distance between two different rows, from every pair."""
    distance = 0.0
    for start in range(0, len(points), 64):
        rest = points.take(slice(start, None))
        distance += ordered_sum(np.sqrt(np.triu(squared_table(rest.take(slice(64)), rest), 1)))
    return distance / max(1, math.comb(len(points), 2))


def differing_codes(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """How many codes differ between every row of `a` and every row of `b`."""
    count = np.zeros((len(a), len(b)), np.min_scalar_type(a.shape[1]))
    # Narrow codes compare several times faster, and the signed type for -n holds all below n.
    largest = max(max(int(each.max(initial=0)), -int(each.min(initial=0))) for each in (a, b))
    narrow = np.min_scalar_type(-largest - 1)
    for ours, theirs in zip(a.T.astype(narrow, "C"), b.T.astype(narrow, "C"), strict=True):
        count += (ours[:, None] != theirs).view(np.uint8)
    return count
