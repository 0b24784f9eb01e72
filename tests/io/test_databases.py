"""Queries on SQLite, and on the PostgreSQL that BALANCEFLOW_TEST_POSTGRES names."""

import os
import uuid

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import balanceflow as bf
from balanceflow.cli import main
from balanceflow.io.secrets import hide_passwords

sqlalchemy = pytest.importorskip("sqlalchemy")

ROWS = """
(9007199254740993, 0.30000000000000004, 1.234, '007', '2024-01-31', 'a'),
(null, null, 2, 'NA', null, 'b')
"""


@pytest.fixture
def postgres():
    if not (address := os.environ.get("BALANCEFLOW_TEST_POSTGRES")):
        pytest.skip("no PostgreSQL; source .ci/postgres.sh")
    return address


@pytest.fixture(params=["sqlite", "postgres"])
def database(request, project):
    """An address, and the name of a table there."""
    local = request.param == "sqlite"
    address = f"sqlite:///{project.folder}/a.db" if local else request.getfixturevalue("postgres")
    name = f"t{uuid.uuid4().hex}"
    engine = sqlalchemy.create_engine(
        address.replace("postgresql:", "postgresql+psycopg:"), poolclass=sqlalchemy.NullPool
    )
    with engine.begin() as connection:
        columns = "id bigint, x double precision, price numeric, code text, day date, y text"
        connection.exec_driver_sql(f"create table {name} ({columns})")
        connection.exec_driver_sql(f"insert into {name} values {ROWS}")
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
    assert_frame_equal(loaded, pd.DataFrame(expected), check_exact=True)


@pytest.mark.parametrize(
    "query",
    [
        "drop table {}",
        "delete from {} returning *",
        "select 1; commit; delete from {}; commit",
        "select id, id from {}",
        "select absent from {}",
    ],
)
def test_a_query_that_fails_or_writes_changes_nothing(project, database, query):
    address, name = database
    with pytest.raises(bf.DataError):
        project.run({"database": address, "query": query.format(name)}, [])
    assert len(project.run({"database": address, "query": f"select * from {name}"}, []).train) == 2


@pytest.mark.parametrize("database", ["sqlite"], indirect=True)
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
