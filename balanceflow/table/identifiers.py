"""Finds the columns that name rows or people, and so must not be features."""

from __future__ import annotations

import re
import unicodedata
from functools import partial

import pandas as pd

from balanceflow.table.columns import ColumnType, is_text
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells

IDENTIFIER = "looks like an identifier"
_FEWEST_ROWS_TO_JUDGE = 5
_FEWEST_ROWS_FOR_A_LOOSE_COUNT = 30
_NEARLY_ALL = 0.9
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_ID_WORD = re.compile(
    r"ids?|uid|uuid|guid|identifier|key|no|nr|idx|index|unnamed|mrn|ssn|code|serial|.*(号|號|编码)"
    r"|(user|cust|customer|client|patient|order|account|member|row|record|item|case|trans\w*)id"
)


def with_identifiers_carried(roles: Roles, cells: Cells) -> Roles:
    suspects = {
        name: partial(_is_identifier, name=name, type=roles.types[name])
        for name in roles.features
        if name not in roles.declared and roles.types[name] != "number"
    }
    found = [name for name, verdict in cells.summarise(suspects).items() if verdict]
    if len(found) == len(roles.features):
        # A table needs a feature, so a lone count such as 1, 2, 3 is more likely a measurement.
        found = [name for name in found if roles.types[name] != "integer" or named_like_id(name)]
    return roles.given(found, "carried", IDENTIFIER)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(unicodedata.normalize("NFKC", name))]


def named_like_id(name: str) -> bool:
    words = words_of(name)
    return bool(words) and (words[0] == "id" or bool(_ID_WORD.fullmatch(words[-1])))


def _is_identifier(column: pd.Series, name: str, type: ColumnType) -> bool:
    values = column.dropna()
    if len(values) < _FEWEST_ROWS_TO_JUDGE:
        return False
    if type == "category":
        return is_text(values) and values.nunique() >= _NEARLY_ALL * len(values)
    span = int(values.max()) - int(values.min()) + 1
    if len(values) < _FEWEST_ROWS_FOR_A_LOOSE_COUNT:
        # So few measurements can be distinct and close together by chance.
        counts = span == len(values) and values.is_monotonic_increasing
    else:
        # A count may have lost some rows, or been shuffled.
        counts = _NEARLY_ALL * span <= len(values) or (
            span <= 2 * len(values) and values.is_monotonic_increasing
        )
    return span >= len(values) and (counts or named_like_id(name)) and bool(values.is_unique)
