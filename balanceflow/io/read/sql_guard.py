"""Refuses a query that might write.

Even on a read-only connection, other statements can write files or lift that limit.
"""

from __future__ import annotations

import re
from itertools import pairwise
from typing import Any

from balanceflow.errors import DataError

MYSQL = ("mysql", "mariadb")
# Quoted text and comments that end at the same place in every database and under every setting.
_INERT = (
    r"""(?<![qQ])(['"])(?!\1\1)(?:\\(?!\1).|(?!\1)[^\\])*+\1|`[\w ]+`|\[[\w ]+\]"""
    r"|/\*(?!M?!)(?:(?!/\*).)*?\*/"
)
_IN_DOUBT = r"""(?P<rest>(?:['"`#$\[]|/[*/]|--).*)"""
_WRITING = "insert|update|delete|merge|drop|alter|create|truncate|grant|revoke|exec|execute|commit"
_DUCKDB_READERS = (
    r"(read|st_read|parquet|duckdb|pragma|json_each|json_tree|sniff|repeat).*|.*_scan"
    r"|range|generate_series|unnest|glob|query_table|summary"
)


def require_one_select(query: str, backend: str) -> None:
    """From the first mark that databases read differently, nothing counts as quoted."""
    comment = r"(?:#|--(?![^ \t\r\n]))" if backend in MYSQL else "--"
    inert = rf"{_INERT}|{comment}[^\r\n]*+(?=\r?\n|\Z)|{_IN_DOUBT}"
    code = re.sub(inert, lambda found: found["rest"] or " ", query, flags=re.DOTALL)
    words = "into" if backend in ("postgresql", *MYSQL) else f"into|{_WRITING}"
    other = r"^[\s(]*+(?!(?:select|with|values|table|from)\b)\S+|;[\s;]*+\S+"
    if found := re.search(rf"{other}|(?<![a-z_])(?:{words})\b", code, re.IGNORECASE):
        raise _refusal(found[0].strip())


def duckdb_select(connection: Any, query: str) -> str:
    """The statement without its closing semicolon, as DuckDB's own parser sees it."""
    import duckdb

    kinds = [each.type.name for each in connection.extract_statements(query)]
    if re.fullmatch("MULTI|(CREATE )+SELECT", " ".join(kinds)):
        # PIVOT makes a statement a MULTI, or in DuckDB 1 several. Only a SELECT can be described.
        if len(connection.extract_statements(f"describe\n{query}")) > len(kinds):
            raise _refusal("; ".join(kinds))
    elif kinds != ["SELECT"]:
        raise _refusal("; ".join(kinds))
    starts = [at for at, _ in duckdb.tokenize(query)]
    pieces = [query.encode()[a:b].decode() for a, b in pairwise([*starts, None])]
    tokens = [re.split(r"\s|--|/\*", piece)[0].lower() for piece in pieces]
    listed = "select function_name from duckdb_functions() where function_type = 'table'"
    functions = {name for (name,) in connection.execute(listed).fetchall()}
    # A SELECT may hold a COPY in its WITH, or call a function such as enable_logging.
    for token, following in pairwise(filter(None, tokens)):
        name = token.strip("\"'")
        if name in functions and following == "(" and not re.fullmatch(_DUCKDB_READERS, name):
            raise _refusal(name)
        if (token, following) == ("(", "copy"):
            raise _refusal(following)
    return "".join(piece for piece in pieces if not piece.startswith(";"))


def _refusal(found: str) -> DataError:
    return DataError(
        f"`query` must be one SELECT or WITH that only reads, but has {found!r}.",
        "Run other statements in the database's own client. If that word is a name, quote it. "
        "If it is quoted or in a comment, remove any nested comment, \\' or $$ before it.",
    )
