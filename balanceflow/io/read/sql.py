"""Runs a query, read-only, and gives its rows as cells."""

from __future__ import annotations

import contextlib
import datetime
import importlib.util
import os
import re
import sqlite3
import uuid
from collections.abc import Sequence
from decimal import Decimal
from pathlib import Path
from typing import Any
from urllib.parse import quote

import pyarrow as pa

from balanceflow.errors import DataError
from balanceflow.io.as_text import as_text
from balanceflow.io.files import input_files
from balanceflow.io.infer.numerals import Trait
from balanceflow.io.options import ReadOptions
from balanceflow.io.raw_table import TEXT, Places, RawTable, require_unique, trimmed
from balanceflow.io.read.sql_guard import MYSQL, duckdb_select, require_one_select
from balanceflow.io.read.stored_types import plain_table
from balanceflow.io.secrets import MASK, hide_passwords
from balanceflow.threads import interruptible

try:
    import sqlalchemy
    from sqlalchemy import URL, Engine
except ImportError:
    raise DataError(
        "Reading a database needs SQLAlchemy.", "Install balanceflow with its `sql` extra."
    ) from None

CONNECT_SECONDS = 10
_SOURCE = "the query's result"
_POSTGRES_MONEY, _MYSQL_BIT = 790, 16
_ONLY_IN_DUCKDB = ("TIME WITH TIME ZONE", "BIT", "BIGNUM", "VARINT", "UHUGEINT")


def read_query(options: ReadOptions, folder: Path) -> tuple[RawTable, list[Path]]:
    """The cells, and the files that they came from."""
    url = _address(options)
    backend, query, files = url.get_backend_name(), options.query or "", []
    # DuckDB's other names, such as :memory:, start with a word and a colon.
    is_file = backend == "duckdb" and not re.match(r"$|:|\w\w+:", url.database or "")
    if is_file or backend == "sqlite":
        files = input_files(url.database or ":memory:", folder)
        if len(files) > 1:
            raise DataError(f"{url.database} is several files.", "Name one database.")
        url = url.set(database=str(files[0].absolute()))
    if backend not in ("sqlite", "duckdb"):
        require_one_select(query, backend)
    try:
        engine = _engine(url, bool(files))
        cells, read = interruptible(lambda: _fetch(engine, query, folder))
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
    if backend != "sqlite" and not re.search(r"(?i)\border\s+by\b", query):
        cells.notes.append("Without ORDER BY, the database may give the rows in another order.")
    return cells, files + read


def _address(options: ReadOptions) -> URL:
    if options.path:
        return URL.create("sqlite", database=options.path)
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


def _engine(url: URL, is_file: bool) -> Engine:
    def sqlite() -> sqlite3.Connection:
        connection = sqlite3.connect(f"{Path(url.database or '').as_uri()}?mode=ro", uri=True)
        # ATTACH and VACUUM INTO would write other files.
        connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        return connection

    settings: dict[str, Any] = {"poolclass": sqlalchemy.NullPool}
    if url.get_backend_name() == "sqlite":
        return sqlalchemy.create_engine("sqlite://", creator=sqlite, **settings)
    if is_file:
        settings["connect_args"] = {"read_only": True}
    if url.drivername == "postgresql":
        url = url.set(drivername="postgresql+psycopg")
    if url.drivername in MYSQL and not importlib.util.find_spec("MySQLdb"):
        url = url.set(drivername=f"{url.drivername}+pymysql")
    if url.get_driver_name().startswith("psycopg") and "connect_timeout" not in url.query:
        url = url.update_query_dict({"connect_timeout": str(CONNECT_SECONDS)})
    return sqlalchemy.create_engine(url, **settings)


def _fetch(engine: Engine, query: str, folder: Path) -> tuple[RawTable, list[Path]]:
    backend = engine.dialect.name
    with engine.connect() as connection:
        run = connection.execution_options(no_parameters=True).exec_driver_sql
        if backend == "postgresql":
            run("set transaction read only")
        elif backend in MYSQL:
            # For the session, since DROP and the like end a transaction before they run.
            run("set session transaction read only")
        elif backend == "duckdb":
            return _from_duckdb(connection.connection.driver_connection, query, folder)
        result = run(query, execution_options={"stream_results": True})
        names, described, rows = list(result.keys()), result.cursor.description, result.fetchall()
        columns = [[row[position] for row in rows] for position in range(len(names))]
        for values, (_, code, *_) in zip(columns, described, strict=True):
            if backend == "postgresql" and code == _POSTGRES_MONEY:
                places = run("select scale(0::money::numeric)").scalar_one()
                values[:] = [cell and _amount(cell, places) for cell in values]
            elif backend in MYSQL and code == _MYSQL_BIT:
                values[:] = [int.from_bytes(x) if isinstance(x, bytes) else x for x in values]
        return _cells(names, columns, typeless=backend == "sqlite"), []


def _from_duckdb(connection: Any, query: str, folder: Path) -> tuple[RawTable, list[Path]]:
    """Through Arrow, since its Python values lose nanoseconds; as text where Arrow has no type."""
    import duckdb

    try:
        query = duckdb_select(connection, query)
        connection.execute("set file_search_path = ?", [str(folder.absolute())]).fetchall()
        # Its log names every file that is opened, also by a view or under a computed name.
        connection.execute("call enable_logging('FileSystem', storage = 'memory')").fetchall()
        rows = connection.sql(query)
        picked = (
            f"#{n}::varchar" if str(kind) in _ONLY_IN_DUCKDB else f"#{n}"
            for n, kind in enumerate(rows.types, 1)
        )
        table = rows.project(", ".join(picked)).to_arrow_table()
        log = connection.execute("select distinct path from duckdb_logs_parsed('FileSystem')")
        files = sorted(Path(path) for (path,) in log.fetchall() if os.path.isfile(path))
    except duckdb.Error as error:
        raise ValueError(error) from None
    # DuckDB looks in the working folder before any other.
    if strays := [file for file in files if file.resolve() != (folder / file).resolve()]:
        raise DataError(
            f"DuckDB took {strays[0]} from the working folder, not from the recipe's.",
            f"Run the recipe from {folder.absolute()}, or give the file's full path in `query`.",
        )
    columns = plain_table(table.rename_columns(rows.columns), _SOURCE).columns
    return _cells(rows.columns, columns), [file.absolute() for file in files]


def _amount(money: str, places: int) -> Decimal:
    """PostgreSQL spells money by the server's locale, always with all its decimal places."""
    sign = "-" if re.search("[-(]", money) else ""
    return Decimal(f"{sign}{re.sub('[^0-9]', '', money)}e-{places}")


def _cells(names: list[str], columns: Sequence[Any], typeless: bool = False) -> RawTable:
    """SQLite is `typeless`: its dates, and all that it imports from CSV, are text."""
    require_unique(names, _SOURCE, "Rename one with AS.")
    typed, untyped = {}, dict[str, int]()
    for name, values in zip(names, columns, strict=True):
        column = _typed(values, typeless) if isinstance(values, list) else values
        if column is None:
            column = trimmed([as_text(value) for value in values])
            untyped[name] = Trait.STORED_NUMBER if {*map(type, values)} & {float, Decimal} else 0
        elif getattr(column.type, "tz", None):
            # A server gives instants, in whatever zone the session happens to have.
            column = column.cast(pa.timestamp(column.type.unit, "UTC"))
        elif pa.types.is_date(column.type):
            column = column.cast(pa.timestamp("us"))
        elif pa.types.is_decimal(column.type):
            column = _exact(column)
        typed[name] = column
    return RawTable(pa.table(typed), Places(_SOURCE), untyped)


def _typed(values: list[Any], typeless: bool) -> pa.Array | None:
    """None where no one Arrow type holds the values as they are."""
    types = {*map(type, values)} - {type(None)}
    if len(types) != 1 or types & {dict, list, bytes, memoryview} or (typeless and str in types):
        return None
    zoned_clocks = datetime.time in types and any(value and value.tzinfo for value in values)
    if uuid.UUID in types or zoned_clocks:
        return pa.array(map(as_text, values), TEXT)
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError):
        return pa.array(values, from_pandas=True)
    return None


def _exact(decimals: pa.Array) -> pa.Array:
    """Whole ones, such as sums, as integers; others with a type that the rows' sizes do not set."""
    if not decimals.type.scale:
        with contextlib.suppress(pa.ArrowInvalid):
            return decimals.cast(pa.int64())
    is_wide = decimals.type.precision > 38
    return decimals if is_wide else decimals.cast(pa.decimal128(38, decimals.type.scale))
