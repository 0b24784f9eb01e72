"""Queries on SQLite and DuckDB, and on the PostgreSQL and MariaDB of .ci/servers.sh."""

import json
import os
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from support import as_loaded

import balanceflow as bf
from balanceflow.cli import main
from balanceflow.io.secrets import hide_passwords

sqlalchemy = pytest.importorskip("sqlalchemy")

ROWS = """
(9007199254740993, 0.30000000000000004, 1.234, '007', '2024-01-31', 'a'),
(null, null, 2, 'NA', null, 'b')
"""


def server(name):
    if not (address := os.environ.get(f"BALANCEFLOW_TEST_{name.upper()}")):
        pytest.skip(f"no {name} server; see .ci/servers.sh")
    return address


def execute(address, *statements):
    address = address.replace("postgresql:", "postgresql+psycopg:").replace(
        "mysql:", "mysql+pymysql:"
    )
    with sqlalchemy.create_engine(address, poolclass=sqlalchemy.NullPool).begin() as connection:
        for statement in statements:
            connection.exec_driver_sql(statement)


def only(*backends):
    return pytest.mark.parametrize("database", backends, indirect=True)


@pytest.fixture
def postgres():
    return server("postgres")


@pytest.fixture(params=["sqlite", "duckdb", "postgres", "mariadb"])
def database(request, project):
    """An address, and the name of a table there."""
    backend, name = request.param, f"t{uuid.uuid4().hex}"
    if backend == "duckdb":
        pytest.importorskip("duckdb_engine")
    is_file = backend in ("sqlite", "duckdb")
    address = f"{backend}:///{project.folder}/a.db" if is_file else server(backend)
    columns = "id bigint, x double precision, price numeric(9, 3), code text, day date, y text"
    # MyISAM has no transactions, so a rollback undoes nothing.
    create = f"create table {name} ({columns})" + " engine=MyISAM" * (backend == "mariadb")
    execute(address, create, f"insert into {name} values {ROWS}")
    return address, name


def test_values_survive(project, database, monkeypatch):
    address, name = database
    monkeypatch.setenv("SHOP", address)
    query = f"select * from {name} where y not like '%:z' order by y;"
    expected = {
        "id": pd.array([9007199254740993, None]),
        "x": [0.1 + 0.2, None],
        "price": [1.234, 2],
        "code": ["007", "NA"],
        "day": pd.to_datetime(["2024-01-31", None]),
        "y": ["a", "b"],
    }
    loaded = project.run({"database_env": "SHOP", "query": query}, []).train
    if not address.startswith("sqlite"):
        assert loaded["price"].tolist() == [Decimal("1.234"), 2]
    loaded["price"] = [float(price) for price in loaded["price"]]
    assert_frame_equal(loaded, as_loaded(pd.DataFrame(expected)), check_exact=True)


@pytest.mark.parametrize(
    "query",
    [
        "drop table {}",
        "truncate table {}",
        "delete from {} returning *",
        "drop table {}; commit; select 1 as y",
        "with gone as (delete from {} returning *) select * from gone",
        "with one as (select 1) delete from {}",
        "set statement tx_read_only=0 for drop table {}",
        "select 1; commit; delete from {}; commit",
        "select 1 /* a /* b */ don't */; commit; drop table {}; commit; select 'a' as y",
        "select id, id from {}",
        "select absent from {}",
    ],
)
def test_a_query_that_fails_or_writes_changes_nothing(project, database, query):
    address, name = database
    with pytest.raises(bf.DataError):
        project.run({"database": address, "query": query.format(name)}, [])
    assert len(project.run({"database": address, "query": f"select * from {name}"}, []).train) == 2


@only("postgres", "mariadb")
def test_a_function_cannot_write(project, database):
    address, name = database
    if address.startswith("mysql"):
        body = f"begin delete from {name}; return 1; end"
    else:
        body = f"language sql as 'delete from {name}; select 1'"
    execute(address, f"create function f{name}() returns int {body}")
    with pytest.raises(bf.DataError, match=r"(?i)read.only"):
        project.run({"database": address, "query": f"select f{name}() as y"}, [])


@pytest.mark.parametrize(
    ("address", "query"),
    [
        ("mssql://", "select 1 /* a /* b */ don't */ drop table t select 'a'"),
        ("mssql://", "select 1 as [it's] drop table t select 'a'"),
        ("oracle://", "select q'[it's]' from dual; drop table t; select 'a'"),
        ("mysql://", "select 'a\\' into outfile 'a.csv' -- '"),
        ("mysql://", "select 1 /*!50000into outfile 'a.csv' */"),
        ("mysql://", "select 1--1 into outfile 'a.csv'"),
        ("postgresql://", "select $a$'$a$; commit; drop table t; select 'a'"),
        ("mysql://", "select 1 # it's\n into outfile 'a.csv'"),
        ("mysql://", "select 1 /*! into outfile 'a.csv' */"),
        ("mysql://", "select '\\'' into outfile 'a.csv'"),
        ("mssql://", "select 1 drop table t"),
        ("mssql://", "with a as (select 1) delete from t"),
        ("mssql://", "select * into copy from t"),
    ],
)
def test_other_statements_are_never_sent(project, monkeypatch, address, query):
    monkeypatch.setattr(sqlalchemy, "create_engine", lambda *_, **__: pytest.fail("connected"))
    with pytest.raises(bf.DataError, match="one SELECT or WITH"):
        project.run({"database": address, "query": query}, [])


def test_text_and_comments_are_not_statements(project, database):
    query = (
        "-- drop; it's\nwith a as (select * from {}) select ';into' as w, y /* ; */ from a; -- z"
    )
    loaded = project.run({"database": database[0], "query": query.format(database[1])}, []).train
    assert loaded["w"].tolist() == [";into"] * 2


@only("duckdb")
def test_a_duckdb_file_is_opened_read_only_beside_the_recipe(project, database):
    execute(database[0], "create sequence s")
    source = {"database": "duckdb:///a.db", "query": f"select nextval('s'), y from {database[1]}"}
    with pytest.raises(bf.DataError, match="read-only"):
        project.run(source, [])
    with pytest.raises(bf.DataError, match="no file"):
        project.run({**source, "database": "duckdb:///b.db"}, [])
    source = {"database": "duckdb:///:memory:", "query": "select range as y from range(2)"}
    assert len(project.run(source, []).train) == 2


@only("postgres", "duckdb")
def test_doubtful_quoting_is_run_where_nothing_after_it_could_write(project, database):
    query = f"select $$it's$$ as w, y /* a /* b */ */ from {database[1]} where y not like '\\%%'"
    assert project.run({"database": database[0], "query": query}, []).train["w"][0] == "it's"


@only("mariadb")
def test_bits_are_numbers(project, database):
    address, name = database
    execute(address, f"alter table {name} add b bit(1)", f"update {name} set b = (y = 'a')")
    source = {"database": address, "query": f"select b, y from {name} order by y"}
    assert project.run(source, []).train["b"].tolist() == [1, 0]


@pytest.fixture
def duck(project, monkeypatch):
    """Runs a query beside t.csv, from the recipe's folder."""
    pytest.importorskip("duckdb_engine")
    monkeypatch.chdir(project.folder)
    (project.folder / "t.csv").write_text("k,x,y\na,1,0\nb,2,1\n")
    return lambda query, *steps: project.run({"database": "duckdb://", "query": query}, steps)


@pytest.mark.parametrize(
    "query",
    [
        "select 1 /* a /* b */ don't */; copy (select 1) to 'a.csv'; select 'a' as y",
        "with a as ( /* b */ COPY (select 1) to 'a.csv') select 1 as y",
        "create table a as from 't.csv'; select 1 as y",
        "; create table a as from 't.csv'; select 1 as y",
        "copy (pivot 't.csv' on k using sum(x)) to 'a.csv'",
        """from "enable_logging" /* a */ (storage = 'file', storage_path = 'a.csv')""",
        "from query('from enable_' || 'logging(storage = file, storage_path = ''a.csv'')')",
    ],
)
def test_duckdb_writes_no_file(project, duck, query):
    with pytest.raises(bf.DataError, match=r"one SELECT or WITH|Parser Error|needs a SELECT"):
        duck(query)
    assert not (project.folder / "a.csv").exists()


def test_duckdb_runs_what_only_reads(duck):
    rows = duck("pivot 't.csv' on k using count(x) order by y; -- é").train
    assert rows.to_dict("list") == {"y": [0, 1], "a": [1, 0], "b": [0, 1]}
    rows = duck("""select ("copy") as ";é", y from (select x "copy", y from 't.csv');""").train
    assert rows[";é"].tolist() == [1, 2]


@pytest.mark.parametrize("query", ["from 't.csv'", "from read_csv('t' || '*.csv')"])
def test_the_files_that_duckdb_reads_are_not_overwritten(duck, query):
    with pytest.raises(bf.RecipeError, match="would overwrite an input"):
        duck(query, {"export": "t.csv"})


def test_duckdb_reads_from_the_recipes_folder(duck, tmp_path_factory, monkeypatch):
    monkeypatch.chdir(elsewhere := tmp_path_factory.mktemp("elsewhere"))
    assert duck("from 't.csv'").train["x"].tolist() == [1, 2]
    (elsewhere / "t.csv").write_text("x,y\n8,0\n9,1\n")
    with pytest.raises(bf.DataError, match="from the working folder"):
        duck("from 't.csv'")


@only("duckdb")
@pytest.mark.parametrize("logged", [[], ["pragma disable_checkpoint_on_shutdown"]])
def test_status_sees_a_duckdb_file_unless_the_lock_lacks_it(project, database, logged):
    project.run({"database": "duckdb:///a.db", "query": f"from {database[1]}"}, [])
    assert main(["status", str(project.recipe)]) == 0
    execute(database[0], *logged, f"update {database[1]} set x = 5")
    assert main(["status", str(project.recipe)]) == 3
    lock = project.folder / "recipe.lock"
    lock.write_text(json.dumps(json.loads(lock.read_text()) | {"inputs": {}}))
    assert main(["status", str(project.recipe)]) == 0


@only("duckdb", "postgres", "mariadb")
def test_exact_decimals_and_durations_keep_their_values(project, database):
    address, name = database
    wait = "time '01:30:00'" if address.startswith("mysql") else "interval '90 minutes'"
    query = (
        f"select cast(price + 12345678901234567890 as decimal(30, 3)) as long_sum, {wait} as wait,"
        f" cast(9007199254740993 as decimal(20, 0)) as whole, price, y from {name} order by y"
    )
    steps = [{"export": "a.npz"}, {"export": "a.csv"}]
    loaded = project.run({"database": address, "query": query}, steps, carry=["whole"]).train
    exact = ["12345678901234567891.234", "12345678901234567892.000"]
    assert pd.read_csv(project.folder / "a.csv", dtype=str)["long_sum"].tolist() == exact
    assert (loaded["wait"][0], loaded["whole"][0]) == (pd.Timedelta("90min"), 2**53 + 1)
    with np.load(project.folder / "a.npz") as arrays:
        assert arrays["X"][:, -1].tolist() == [1.234, 2]


def test_the_types_of_duckdb(project):
    pytest.importorskip("duckdb_engine")
    time = "2020-01-01 00:00:00.000000001"
    cells = f"'{time}'::timestamp_ns a, timetz '10:00:00+02' b, '101'::bit c, interval 1 month d"
    query = f"select {cells}, range as y from range(2) order by y desc"
    loaded = project.run({"database": "duckdb://", "query": query}, []).train
    assert list(loaded.iloc[0]) == [
        pd.Timestamp(time),
        "10:00:00+02",
        "101",
        pd.Timedelta(days=30),
        1,
    ]


def test_the_types_of_postgres(project, postgres):
    query = (
        "select m::money as m, n::numeric as n, md5(y)::uuid as u, timetz '10:00+02' as t, y from "
        "(values (-1234.5, 'NaN', 'a'), (0.07, '1.5', 'b'), (null, null, 'b')) v(m, n, y)"
    )
    loaded = project.run({"database": postgres, "query": query}, []).train
    assert loaded["m"].dropna().tolist() == [Decimal("-1234.50"), Decimal("0.07")]
    assert loaded["n"].dropna().tolist() == [1.5]
    assert loaded.loc[0, ["u", "t"]].tolist() == [
        "0cc175b9-c0f1-b6a8-31c3-99e269772661",
        "10:00:00+02:00",
    ]


@only("sqlite")
def test_a_sqlite_file_is_an_input_beside_the_recipe(project, database):
    query = f"select * from {database[1]}"
    for source in ({"path": "a.db"}, {"database": "sqlite:///a.db"}):
        with pytest.raises(bf.RecipeError, match="would overwrite"):
            project.run({**source, "query": query}, [{"export": {"path": "a.db", "format": "csv"}}])
    with pytest.raises(bf.DataError, match="no file"):
        project.run({"database": "sqlite:///b.db", "query": query}, [])
    with pytest.raises(bf.DataError, match="`query`"):
        project.run({"path": "a.db"}, [])


def test_an_unset_variable_is_named(project, monkeypatch):
    monkeypatch.delenv("SHOP", raising=False)
    with pytest.raises(bf.DataError, match="SHOP is not set"):
        project.run({"database_env": "SHOP", "query": "select 1"}, [])


def test_instants_do_not_depend_on_the_sessions_zone(project, postgres, monkeypatch):
    monkeypatch.setenv("PGTZ", "Asia/Tokyo")
    query = "select timestamptz '2024-01-01 10:00+02' as at, y from (values (0), (1)) v(y)"
    loaded = project.run({"database": postgres, "query": query}, []).train
    assert loaded["at"][0].isoformat() == "2024-01-01T08:00:00+00:00"


@pytest.mark.parametrize("wrong", [None, "hunter2", "hun@ter2"])
def test_a_password_is_never_shown_or_stored(project, postgres, capsys, wrong):
    right = sqlalchemy.make_url(postgres).password
    address = postgres.replace(right, wrong or right)
    project.write({"database": address, "query": "select * from (values (0), (1)) v(y)"}, [])
    assert main(["run", str(project.recipe), "--json"]) == (1 if wrong else 0)
    stored = (each.read_text() for each in project.folder.iterdir() if each != project.recipe)
    everything = "".join([*capsys.readouterr(), *stored])
    assert everything and right not in everything and "ter2" not in everything


@pytest.mark.parametrize(
    ("text", "hidden"),
    [
        ("at postgresql://ann:s3@c/r t@db/x.", "at postgresql://ann:***@db/x."),
        ("ann:s3cret@db/x", "ann:***@db/x"),
        ("'mysql://db/x?password=s3'c&a=1'", "'mysql://db/x?password=***&a=1'"),
        ("odbc_connect=UID%3Dann%3BPWD%3Ds3", "odbc_connect=UID%3Dann%3BPWD%3D***"),
        ("postgresql://ann@db:5432/x", "postgresql://ann@db:5432/x"),
    ],
)
def test_hide_passwords(text, hidden):
    assert hide_passwords(text) == hidden
