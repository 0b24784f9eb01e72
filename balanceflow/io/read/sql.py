"""Runs a query, read-only, and gives its rows as cells."""

from __future__ import annotations

import contextlib
import datetime
import os
import re
import sqlite3
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import pyarrow as pa

from balanceflow.errors import DataError
from balanceflow.io.as_text import as_text
from balanceflow.io.files import input_files
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import TEXT, Places, RawTable, require_unique, trimmed
from balanceflow.io.secrets import MASK, hide_passwords
from balanceflow.threads import interruptible

if TYPE_CHECKING:
    from sqlalchemy import URL, Engine

CONNECT_SECONDS = 10
_SOURCE = "the query's result"


def read_query(options: ReadOptions, folder: Path) -> tuple[RawTable, list[Path]]:
    """The cells, and the database's file if it has one."""
    try:
        import sqlalchemy
    except ImportError:
        raise DataError(
            "Reading a database needs SQLAlchemy.", "Install balanceflow with its `sql` extra."
        ) from None
    url = _address(options)
    files = []
    if url.get_backend_name() == "sqlite":
        files = input_files(url.database or ":memory:", folder)
        if len(files) > 1:
            raise DataError(f"{url.database} is several files.", "Name one SQLite database.")
    try:
        engine = _engine(url, files)
        names, rows = interruptible(lambda: _fetch(engine, options.query or ""))
    except (ImportError, sqlalchemy.exc.NoSuchModuleError) as error:
        raise DataError(
            f"There is no driver for {url.drivername} addresses: {error}.",
            "Check the start of the address, and install its driver, such as psycopg or pymysql.",
        ) from None
    except (sqlalchemy.exc.SQLAlchemyError, ValueError, TypeError) as error:
        raise DataError(
            f"The query on {_without_secrets(url.render_as_string(), url)} failed: "
            + _without_secrets(str(getattr(error, "orig", None) or error).strip(), url),
            "Check the address, and that `query` is one statement that only reads.",
        ) from None
    require_unique(names, _SOURCE, "Rename one with AS.")
    cells = _cells(names, rows, typeless=bool(files))
    if not files and not re.search(r"(?i)\border\s+by\b", options.query or ""):
        cells.notes.append("Without ORDER BY, the database may give the rows in another order.")
    return cells, files


def _address(options: ReadOptions) -> URL:
    import sqlalchemy

    if options.path:
        return sqlalchemy.URL.create("sqlite", database=options.path)
    address = options.database or os.environ.get(options.database_env or "")
    if not address:
        raise DataError(
            f"The environment variable {options.database_env} is not set.",
            "Set it to the database's address.",
        )
    address = re.sub("^postgres://", "postgresql://", address.strip())
    with contextlib.suppress(sqlalchemy.exc.ArgumentError, ValueError):
        url = sqlalchemy.make_url(address)
        # After an unescaped @, the rest of a password would be taken for the host.
        if url.password is None or address.partition("?")[0].count("@") <= 1:
            return url
    raise DataError(
        "The database's address cannot be read.",
        "Write it as postgresql://user:password@host/name or sqlite:///file.db, "
        "with any @ in the name or password as %40.",
    )


def _without_secrets(message: str, url: URL) -> str:
    if password := url.password:
        for spelling in (password, quote(password, safe="")):
            message = re.sub(rf"(?<!\w){re.escape(spelling)}(?!\w)", MASK, message)
    return hide_passwords(message)


def _engine(url: URL, files: list[Path]) -> Engine:
    import sqlalchemy

    def sqlite() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{files[0].absolute().as_uri()}?mode=ro", uri=True)
        # ATTACH and VACUUM INTO would write other files.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return connection

    pool = sqlalchemy.NullPool
    if files:
        return sqlalchemy.create_engine("sqlite://", creator=sqlite, poolclass=pool)
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    return sqlalchemy.create_engine(url, poolclass=pool)


def _fetch(engine: Engine, query: str) -> tuple[list[str], Sequence[Any]]:
    # Nothing is committed. PostgreSQL also refuses writes, and a cursor takes one statement only.
    settings: dict[str, Any] = {"no_parameters": True, "stream_results": True}
    if engine.dialect.name == "postgresql":
        settings["postgresql_readonly"] = True
    with engine.connect() as connection:
        result = connection.execution_options(**settings).exec_driver_sql(query)
        return list(result.keys()), result.fetchall()


def _cells(names: list[str], rows: Sequence[Any], typeless: bool) -> RawTable:
    """SQLite is `typeless`: its dates, and all that it imports from CSV, are text."""
    cells, columns = RawTable(pa.table({}), Places(_SOURCE)), {}
    for position, name in enumerate(names):
        values = [row[position] for row in rows]
        types = set(map(type, values)) - {type(None)}
        if types == {str} and not typeless:
            columns[name] = pa.array(values, TEXT)
        elif types in ({bool}, {float}):
            columns[name] = pa.array(values)
        elif types == {datetime.datetime}:
            # A server gives instants, in whatever zone the session happens to have.
            zoned = any(value and value.tzinfo for value in values)
            columns[name] = pa.array(values, pa.timestamp("us", "UTC" if zoned else None))
        else:
            columns[name] = trimmed([as_text(value) for value in values])
            cells.untyped.add(name)
            cells.pointed |= {name} if types & {float, Decimal} else set()
    cells.table = pa.table(columns)
    return cells
