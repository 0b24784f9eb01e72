"""Learned steps against scikit-learn's transformers, fitted on the training rows alone."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import preprocessing
from sklearn.impute import SimpleImputer
from support import mixed_table, notes_of

import balanceflow as bf


@pytest.fixture
def table():
    table = mixed_table()
    table.loc[::9, "region"] = None
    return table


def before_and_after(project, table, step):
    return project.run(table, ["split"]), project.run(table, ["split", step])


@pytest.mark.parametrize("strategy", ["median", "mean"])
def test_impute_numbers_and_categories(project, table, strategy):
    raw, done = before_and_after(project, table, {"impute": strategy})
    oracle = SimpleImputer(strategy=strategy).fit(raw.train[["score"]])
    for part, filled in ((raw.train, done.train), (raw.test, done.test)):
        assert_allclose(filled[["score"]], oracle.transform(part[["score"]]), rtol=1e-12)
        assert filled["region"].equals(part["region"].fillna(raw.train["region"].mode()[0]))


def test_impute_commonest_constant_and_indicator(project):
    table = "n,c,y\n1,a,p\n1,,q\n,b,p\n9,b,q\n20,b,p\n"
    assert list(project.run(table, [{"impute": "commonest"}]).train["n"]) == [1, 1, 1, 9, 20]
    train = project.run(table, [{"impute": {"strategy": "constant", "indicator": True}}]).train
    assert train[1:3].to_dict("list") == {
        "n": [1, 0],
        "c": ["missing", "b"],
        "y": ["q", "p"],
        "n_missing": [0, 1],
        "c_missing": [1, 0],
    }
    with pytest.raises(bf.DataError, match="'none' cannot fill the integer column 'n'"):
        project.run(table, [{"impute": {"strategy": "constant", "value": "none"}}])


def test_impute_keeps_whole_numbers_whole_and_flags_two_valued(project):
    train = project.run("n,f,y\n1,0.5,p\n2,0.5,q\n,,p\n8,1.5,q\n", [{"impute": "mean"}]).train
    assert train["n"].dtype.kind == "i"
    assert (train["n"][2], train["f"][2]) == (4, 0.5)


def test_impute_fills_a_gap_that_only_the_test_rows_have(project, table):
    tested = table["id"].isin(project.run(table, ["split"]).test["id"])
    table.loc[tested, "amount"] = np.nan
    result = project.run(table.assign(void=np.nan), ["split", "impute"])
    assert set(result.test["amount"]) == {table.loc[~tested, "amount"].median()}
    assert "Empty in every training row" in notes_of(result)


@pytest.mark.parametrize(
    ("method", "oracle"),
    [
        ("standard", preprocessing.StandardScaler),
        ("minmax", preprocessing.MinMaxScaler),
        ("robust", preprocessing.RobustScaler),
    ],
)
def test_scale(project, table, method, oracle):
    columns = ["amount", "score", "age", "steady"]
    raw, done = before_and_after(project, table.assign(steady=19.99), {"scale": method})
    scaler = oracle().fit(raw.train[columns])
    assert_allclose(done.train[columns], scaler.transform(raw.train[columns]), atol=1e-12)
    assert_allclose(done.test[columns], scaler.transform(raw.test[columns]), atol=1e-12)
    assert done.test["flag"].equals(raw.test["flag"])


def test_clip(project, table):
    raw, done = before_and_after(project, table, {"clip": {"lower": 0.1, "upper": 0.9}})
    for name in ("amount", "score"):
        assert_allclose(done.test[name], raw.test[name].clip(*raw.train[name].quantile([0.1, 0.9])))
    assert done.test["age"].dtype == raw.test["age"].dtype
    fixed = project.run(table, [{"clip": {"max": 60, "columns": ["age"]}}]).train
    assert fixed["age"].equals(table["age"].clip(upper=60))


def test_clip_does_not_flatten_a_rare_signal(project, table):
    table["rare"] = [5.0] + [0.0] * 199
    assert project.run(table, ["clip"]).train["rare"].max() == 5


def with_unseen_level(project, table):
    table.loc[table["id"] == project.run(table, ["split"]).test["id"][0], "region"] = "west"
    return table


def test_one_hot_survives_an_unseen_level(project, table):
    raw, done = before_and_after(project, with_unseen_level(project, table), "encode")
    oracle = preprocessing.OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    oracle.fit(raw.train[["region"]])
    names = ["region_east", "region_north", "region_south", "region_missing"]
    assert list(done.test) == list(done.train) == [*table.columns[:6], *names, "y"]
    assert_array_equal(done.test[names], oracle.transform(raw.test[["region"]]))
    assert done.test[names].iloc[0].sum() == 0


def test_ordinal_codes_survive_an_unseen_level_and_are_never_blended(project, table):
    order = {"region": ["south", "unused", "east", "north"]}
    encode = {"encode": {"method": "ordinal", "order": order}}
    result = project.run(with_unseen_level(project, table), ["split", encode, "smote"])
    assert result.test["region"][0] == -1
    assert set(result.train["region"].dropna()) == {0, 2, 3}
    assert result.train["region"].isna().any()


def test_encode_merges_spellings_limits_levels_and_avoids_taken_names(project):
    table = "c,c_a,y\na,5,p\nA,6,q\nb,7,p\nb,8,q\nz,8,q\na,9,p\n"
    project.write(table, [])
    load = {"path": "data.csv", "spellings": "merge"}
    train = project.run(load, [{"encode": {"max_levels": 2}}]).train
    assert train.drop(columns="y").to_dict("list") == {
        "c_a_": [1, 1, 0, 0, 0, 1],
        "c_b": [0, 0, 1, 1, 0, 0],
        "c_a": [5, 6, 7, 8, 8, 9],
    }


def test_drop_constant_judges_by_the_training_rows(project, table):
    tested = table["id"].isin(project.run(table, ["split"]).test["id"])
    table = table.assign(steady=tested * 1, void=np.nan, ticked=np.where(table["flag"], 1, np.nan))
    result = project.run(table, ["split", "drop_constant"])
    assert set(table) - set(result.test) == {"steady", "void"}


@pytest.mark.parametrize("step", ["impute", "scale", "encode", "clip"])
def test_no_learned_step_touches_the_target(project, table, step):
    table["y"] = (table["y"] == "yes") * 5
    assert project.run(table, [step]).train["y"].equals(table["y"])
    with pytest.raises(bf.DataError, match="'y' is the target"):
        project.run(table, [{step: {"columns": ["y"]}}])


@pytest.mark.parametrize(
    "values",
    [
        pd.array([1, 2, 200, None], "UInt8"),
        pd.array([1.5, 2.25, 9, None], "Float32"),
        np.array([1.1, 2.2, 9.9, np.nan], "float32"),
        pd.array([True, False, True, None], "boolean"),
        pd.Categorical(["a", "b", "c", None]),
        pd.Categorical([1, 2, 3, None]),
        [Decimal("1.10"), Decimal("2.25"), Decimal("9.00"), None],
    ],
    ids=["UInt8", "Float32", "float32", "boolean", "categorical", "coded", "decimal"],
)
@pytest.mark.parametrize("strategy", ["mean", "commonest", "constant"])
def test_learned_steps_take_every_stored_type(project, table, values, strategy):
    table["odd"] = pd.Series(values).take(np.arange(200) % 4).reset_index(drop=True)
    steps = ["split", "clip", {"impute": strategy}, "smote", "scale", "encode"]
    result = project.run(table, steps)
    assert np.isfinite(result.test[result.features].to_numpy(dtype=float)).all()
