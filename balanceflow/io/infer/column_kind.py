"""Judges from one column's evidence whether it is meant as numbers, dates or text."""

from __future__ import annotations

import json
import re

import pyarrow as pa

from balanceflow.errors import DataError
from balanceflow.io.infer.evidence import FEW, Evidence
from balanceflow.io.infer.numerals import FRACTIONS


def _declare(name: str, kind: str) -> str:
    key = name if re.fullmatch(r"\w[\w .-]*", name) else json.dumps(name, ensure_ascii=False)
    return f"`types: {{{key}: {kind}}}`"


def as_text(name: str) -> str:
    return f"keep them as text with {_declare(name, 'category')}"


def stray(name: str, evidence: Evidence, what: str, *traits: str) -> DataError:
    cell = evidence.example(*traits)
    more = f" and {others:,} more" if (others := evidence.count(*traits) - 1) else ""
    gap = json.dumps(cell.cell, ensure_ascii=False) if len(cell.cell) <= 40 else "..."
    return DataError(
        f"The column {name!r} should hold {what}, but has {cell}{more}.",
        f"Correct the cell, make it a gap with `missing: [{gap}]`, "
        f"or keep the column as text with {_declare(name, 'category')}.",
    )


def meant_kind(name: str, evidence: Evidence, is_target: bool) -> str:
    numbers, words, dates = (evidence.count(trait) for trait in ("number", "word", "date"))
    if not numbers and not words:
        return "text" if evidence.count("gap word") > evidence.count("?") else "numeric"
    if is_target and words:
        _refuse_gaps_as_labels(name, evidence)
        return "text"
    if is_target and (_spelt_oddly(evidence.values("numbers")) or _has_versions(evidence)):
        return "text"
    if _has_marked_levels(evidence, is_target):
        return "text"
    if dates >= 4 * (numbers + words - dates):
        return "date"
    few_codes = 0 < 4 * evidence.count("code") <= evidence.count(*FRACTIONS, "point?")
    if not words and (few_codes or _has_versions(evidence)):
        odd = evidence.example("code" if few_codes else "3.10")
        raise DataError(
            f"The column {name!r} has decimals, but {odd} looks like a code or a version.",
            f"Settle it with {_declare(name, 'number')} or {_declare(name, 'category')}.",
        )
    if evidence.count("code") or _too_long(evidence):
        return "text"
    if not words or _words_are_strays(evidence):
        return "numeric"
    measured = evidence.count("measure") == words and len(evidence.values("measures")) == 1
    if measured and len(evidence.values("words")) > FEW:
        raise DataError(
            f"The column {name!r} has numbers with a unit, such as {evidence.example('measure')}.",
            f"Read them without it by {_declare(name, 'number')}, "
            f"or as text by {_declare(name, 'category')}.",
        )
    return "text"


def _refuse_gaps_as_labels(name: str, evidence: Evidence) -> None:
    """R writes NA for a gap, which would be balanced as a class. Among EU and APAC it is one."""
    labels = evidence.values("words") | evidence.values("numbers")
    codes = all(re.fullmatch(r"(?!YES|TRUE)[A-Z]{2,5}", label) for label in labels)
    doubtful = ("no label",) if codes else ("no label", "NA")
    if len(labels) > 1 and evidence.count(*doubtful):
        label = evidence.example(*doubtful)
        raise DataError(
            f"In the target {name!r}, {label} could be a gap or a class.",
            f"Make it a gap with `missing: [{json.dumps(label.cell)}]`, "
            f"or a class with {_declare(name, 'category')}.",
        )


def _has_versions(evidence: Evidence) -> bool:
    """3.9 beside 3.10: decimals are written with a fixed number of places, or with no last 0."""
    alike = evidence.count("version") == evidence.count("number")
    return alike and bool(evidence.count("3.9") and evidence.count("3.10"))


def _has_marked_levels(evidence: Evidence, is_target: bool) -> bool:
    """Grades such as 2- or (2), and a few repeated tiers such as $5 or 10%."""
    levels, cells = evidence.values("numbers"), evidence.count("number")
    if len(levels) > FEW or not evidence.count("dressed"):
        return False
    if evidence.count("unit") == cells:
        whole = evidence.count("whole") == cells
        return is_target or (whole and cells >= 3 * len(levels))
    marked = {level for level in levels if re.fullmatch(r"[(（]\d[)）]|\d-", level)}
    return bool(marked) and all(len(level) == 1 for level in levels - marked)


def _spelt_oddly(labels: set[str]) -> bool:
    """Whether labels such as +1 or 1.00 would be written back otherwise as numbers."""
    if len(labels) > FEW or not all(re.fullmatch(r"[+-]?\d{1,15}(\.0+)?", each) for each in labels):
        return False
    usual = [{str(kind(float(each))) for each in labels} for kind in (int, float)]
    return labels not in usual and len(usual[0]) == len(labels)


def _too_long(evidence: Evidence) -> bool:
    """Whether these are ids that no type of number holds exactly."""
    mostly_long = 2 * evidence.count("long") > evidence.count("number")
    if evidence.count(*FRACTIONS, "point?"):
        return mostly_long
    # Some Chinese identity numbers end in X.
    return whole_type(evidence) is None or (mostly_long and bool(evidence.count("word")))


def whole_type(evidence: Evidence) -> pa.DataType | None:
    if not evidence.count("over int64", "over 64 bits"):
        return pa.int64()
    return None if evidence.count("over 64 bits", "negative") else pa.uint64()


def _words_are_strays(evidence: Evidence) -> bool:
    """Tells a number column with a few words from a category such as 2, 3, 4, 5more."""
    numbers, words = evidence.count("number"), evidence.count("word")
    distinct = len(evidence.values("numbers"))
    if distinct > FEW:
        return numbers >= 4 * words or len(evidence.values("words")) <= 5
    if numbers >= 3 * distinct and words >= 3:
        return numbers >= 100 * words
    return numbers >= 2 * words
