"""Finds the columns that name rows or people, and so must not be features."""

from __future__ import annotations

import re
import unicodedata
from functools import lru_cache, partial
from itertools import compress
from typing import Literal

import numpy as np
import pandas as pd

from balanceflow.table.columns import ColumnType, is_text
from balanceflow.table.roles import Roles
from balanceflow.table.storage import Cells

IdKind = Literal["person", "id", "label"]

IDENTIFIER = "looks like an identifier"
_FEWEST_ROWS_TO_JUDGE = 5
_FEWEST_ROWS_FOR_A_LOOSE_COUNT = 30
_NEARLY_ALL = 0.9
_TIES_BEYOND_CHANCE = 7
"""Where chance would make so many ties, it makes none in fewer than 1 column of 1,000."""
_NEIGHBOURS = 10
_FIRST_ROWS = 200
_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|[^\W\d_A-Za-z]+")
_PERSON = (
    "user|cust|customer|client|patient|subject|subj|participant|respondent|person|member"
    "|student|employee|borrower|household|account|acct|患者|病人|客户|用户"
)
_THING = f"{_PERSON}|order|row|record|item|case|trans[a-z]*|policy|loan|claim|visit|session|device"
_NUMBER = "number|num|nbr|no|nr|key|code"
_PERSON_NAME = re.compile(
    rf"(.* )?(({_PERSON}) ?(id|{_NUMBER}|name|编?号)|mrn|ssn|usubjid|pat ?(id|no))"
    "|id|patient|subject|participant"
)
_ID_NAME = re.compile(
    rf"id .*|(.* )?([pru]?id|uuid|guid|identifier|\w*[编編][号號]|({_THING})(id| ?({_NUMBER})))"
    f"|{_PERSON}"
)
_LABEL_NAME = re.compile(
    rf"(.* )?(ids|idx|index|unnamed|rownames|serial|{_NUMBER}|\w*(号|號|编码))"
)
_POSTCODE_NAME = re.compile(r"(.* )?(zip|post|postal) ?code|(.* )?zip")


def with_identifiers_carried(roles: Roles, cells: Cells) -> Roles:
    """Carries the columns with a value of their own for each row."""
    names = [name for name in roles.features if name not in roles.declared]
    whole = [name for name in names if roles.types[name] == "integer"]
    if whole:
        # Nearly every measurement has a tie in its first rows, which one sort shows for all.
        first = cells.take(np.arange(min(len(cells), _FIRST_ROWS))).frame()[whole]
        ordered = np.sort(first.to_numpy(np.float64, na_value=np.nan), axis=0)
        tied = (ordered[1:] == ordered[:-1]) & (np.abs(ordered[1:]) < 2**53)
        whole = list(compress(whole, ~tied.any(axis=0)))
    suspects = {
        name: partial(_is_identifier, name=name, type=roles.types[name])
        for name in (*whole, *(name for name in names if roles.types[name] == "category"))
    }
    found = [name for name, verdict in cells.summarise(suspects).items() if verdict]
    if len(found) == len(roles.features):
        # A table needs a feature, so a lone count such as 1, 2, 3 is more likely a measurement.
        found = [name for name in found if roles.types[name] != "integer" or named_like_id(name)]
    return roles.given(found, "carried", IDENTIFIER)


def words_of(name: str) -> list[str]:
    return [word.lower() for word in _WORDS.findall(unicodedata.normalize("NFKC", name))]


def named_like_id(name: str) -> bool:
    return id_kind(name) is not None


def names_an_id(name: str) -> bool:
    return id_kind(name) in ("person", "id")


@lru_cache(maxsize=1024)
def id_kind(name: str) -> IdKind | None:
    """What a name suggests: a `person`'s id, any `id`, or a `label` such as a code or an index."""
    words = " ".join(words_of(name))
    if _PERSON_NAME.fullmatch(words):
        return "person"
    if _ID_NAME.fullmatch(words):
        return "id"
    return "label" if _LABEL_NAME.fullmatch(words) and not _POSTCODE_NAME.fullmatch(words) else None


def _is_identifier(column: pd.Series, name: str, type: ColumnType) -> bool:
    values = column.dropna()
    if len(values) < _FEWEST_ROWS_TO_JUDGE:
        return False
    if type == "category":
        return is_text(values) and values.nunique() >= _NEARLY_ALL * len(values)
    if not values.is_unique:
        return False
    if named_like_id(name):
        return True
    if len(values) < _FEWEST_ROWS_FOR_A_LOOSE_COUNT:
        # So few measurements can be distinct and close together by chance.
        span = int(values.max()) - int(values.min()) + 1
        return span == len(values) and bool(values.is_monotonic_increasing)
    # Values drawn at d to each whole number tie about d / 2 times a value.
    ordered = np.sort(values.to_numpy())
    density = _NEIGHBOURS / np.abs((ordered[_NEIGHBOURS:] - ordered[:-_NEIGHBOURS]).astype(float))
    return bool(density.mean() * len(values) / 2 >= _TIES_BEYOND_CHANCE)
