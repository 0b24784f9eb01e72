"""The ways in which people write numbers."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from balanceflow.io.raw_table import TEXT, blanked, contains, joined, mask, matches, text

GAP_WORDS = (
    r"(?i:\?+|n/?a|n\.a\.?|nan|nat|null|none|nil|<na>|\\n|\.|-+|[–—−－？]+"
    r"|#(?:n/a|div/0!|value!|ref!|name\?|num!|null!|spill!|calc!))"
)
"""These are gaps among numbers or dates, and text anywhere else."""

_LEAD = r"[1-9]\d{0,2}"
_EXPONENT = r"[eE](?:-\d{1,3}|\+?0*(?:[12]?\d?\d|30[0-8]))"
_COMMA_GROUPS = rf"{_LEAD}(?:,\d\d)*(?:,\d{{3}})"


def _fraction(mark: str) -> str:
    """With `mark` where it cannot be marking thousands."""
    return (
        rf"(?:0|[1-9]\d{{3,}}){mark}\d+|{mark}\d+|{_LEAD}{mark}(?:\d\d?|\d{{4,}})"
        rf"|(?:0|[1-9]\d*)?{mark}\d+{_EXPONENT}"
    )


# No cell fits two of these.
SHAPES = {
    "whole": r"-?(?:0|[1-9]\d*)",
    "plus": r"\+(?:0|[1-9]\d{0,6})",
    "code": r"[+-]?0\d+(?:[.,]\d+)?|\+[1-9]\d{7,}",
    "point": r"[+-]?(?:" + _fraction(r"\.") + r")",
    "float": rf"[+-]?(?:(?:0|[1-9]\d*)(?:\.|\.?{_EXPONENT})|[iI]nf(?:inity)?|INF)",
    "comma": rf"[+-]?(?:{_fraction(',')})",
    "point?": rf"[+-]?{_LEAD}\.\d{{3}}",
    "comma?": rf"[+-]?{_LEAD},\d{{3}}",
    "1,000.5": rf"[+-]?{_COMMA_GROUPS}+\.\d+",
    "1.000,5": rf"[+-]?{_LEAD}(?:\.\d{{3}})+,\d+",
    "1,000,000": rf"[+-]?{_LEAD}(?:(?:,\d{{3}}){{2,}}|(?:,\d\d)+,\d{{3}})",
    "1.000.000": rf"[+-]?{_LEAD}(?:\.\d{{3}}){{2,}}",
}
NAMES = list(SHAPES)
_ANY_SHAPE = re.compile("|".join(f"({shape})" for shape in SHAPES.values()))
THOUSANDS_COMMA = ("1,000.5", "1,000,000")
DECIMAL_POINT = ("point", *THOUSANDS_COMMA)
DECIMAL_COMMA = ("comma", "1.000,5", "1.000.000")
FRACTIONS = ("point", "float", "comma", "1,000.5", "1.000,5")

_BYTE = r"(?:25[0-5]|2[0-4]\d|1\d\d)"
_IP_ADDRESS = rf"\d+(?:\.{_BYTE}){{3}}"
_CURRENCY = r"(?:[A-Z]{0,2}\p{Sc})"
_LETTER = "A-Za-z°µ℃À-ÖØ-öø-ӿ㎀-鿿"
_DRESSED = (
    rf"(?P<open>\(?)(?P<sign>[+-]?)(?P<before>{_CURRENCY}?) ?(?P<inner>[-(]?)"
    r"(?P<body>\d{1,3}(?:[ ']\d{3})+(?:[.,]\d+)?|[\d.,]*\d(?:[eE][+-]?\d+)?)"
    rf" ?(?P<after>(?:{_CURRENCY}|%|[{_LETTER}][{_LETTER}/²³]{{0,7}})?)(?P<close>[)-]?)"
)
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | str.maketrans(
    "−–\u00a0\u202f\u2009’", "--   '"
)


@dataclass
class Numerals:
    bare: pa.Array
    """Each number with no unit, spaces or brackets, and its sign in front."""
    shapes: np.ndarray
    """Positions in `NAMES`; -1 for what is no number."""
    units: pa.Array

    def shaped(self, *names: str) -> np.ndarray:
        return np.isin(self.shapes, [NAMES.index(name) for name in names])

    def plain(self, decimal: str) -> pa.Array:
        """As a programming language spells them. `decimal` settles 1,234 and 1.234."""
        comma = self.shaped(*DECIMAL_COMMA, *(("point?", "comma?") if decimal == "," else ()))
        plain = pc.replace_substring(self.bare, ",", "")
        if comma.any():
            swapped = pc.replace_substring(pc.replace_substring(self.bare, ".", ""), ",", ".")
            plain = pc.if_else(comma, swapped, plain)
        return blanked(pc.utf8_ltrim(plain, "+"), self.shapes < 0)


def numerals(values: pa.Array, decimal: str | None = None) -> Numerals:
    shapes = _shapes(values)
    found = Numerals(values, shapes, pa.nulls(len(values), TEXT))
    if decimal != "," and (dotted := found.shaped("1.000.000")).any():
        dotted[dotted] = matches(values.filter(dotted), _IP_ADDRESS)
    else:
        dotted = np.zeros(len(values), bool)
    rest = (shapes < 0) & mask(values.is_valid())
    shapes[dotted] = -1
    rest[rest] = contains(values.filter(rest), r"^\D{0,8}[\d０-９]")
    others = narrowed(values.filter(rest))
    dressed = matches(others, _DRESSED)
    if dressed.any():
        rest[rest] = dressed
        bare, units = _undressed(others.filter(dressed))
        shapes[rest] = _shapes(bare)
        found.bare = pc.replace_with_mask(values, pa.array(rest), bare)
        found.units = pc.replace_with_mask(found.units, pa.array(rest), units)
    return found


def narrowed(values: pa.Array) -> pa.Array:
    """With full-width and typographic digits, signs and spaces as their ASCII twins."""
    wide = contains(values, "[！-～−–\u00a0\u202f\u2009’]")
    if not wide.any():
        return values
    twins = [cell.translate(_NARROW) for cell in values.filter(wide).to_pylist()]
    return pc.replace_with_mask(values, pa.array(wide), pa.array(twins, TEXT))


def _shapes(values: pa.Array) -> np.ndarray:
    shapes = np.full(len(values), -1, np.int8)
    rows = np.flatnonzero(mask(values.is_valid()))
    values = values.drop_null()
    sample = [cell[:40] for cell in values[:8].to_pylist()]
    # The likeliest shape goes first, so that most columns take one pass.
    found = filter(None, map(_ANY_SHAPE.fullmatch, sample))
    hits = Counter(NAMES[match.lastindex - 1] for match in found if match.lastindex)
    for tried, name in enumerate(sorted(SHAPES, key=lambda name: -hits[name])):
        if tried == 1:
            possible = matches(values, r"[-+\d.,eE]+|[+-]?(?i:inf\w*)")
            rows, values = rows[possible], values.filter(possible)
        if not len(rows):
            break
        fits = matches(values, SHAPES[name])
        shapes[rows[fits]] = NAMES.index(name)
        rows, values = rows[~fits], values.filter(~fits)
    return shapes


def _undressed(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    part = pc.extract_regex(values, f"^{_DRESSED}$").field
    signs = joined(part("open"), part("sign"), part("inner"), "n", part("close"))
    sign = pc.if_else(matches(signs, r"-n|n-|\(n\)"), text("-"), part("sign"))
    bare = joined(sign, pc.replace_substring_regex(part("body"), "[ ']", ""))
    units = joined(part("before"), part("after"))
    bare = blanked(bare, ~matches(signs, r"[+-]?n|n-|\(n\)"))
    return bare, blanked(units, mask(pc.equal(units, "")))
