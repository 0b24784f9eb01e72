import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from support import TEXT, mixed_table, notes_of

import balanceflow as bf


def assert_same_rows(result, expected):
    assert_frame_equal(result.train, expected.reset_index(drop=True))


@given(seed=st.integers(0, 10_000), keep=st.sampled_from(["first", "last"]), some=st.booleans())
def test_drop_duplicates_agrees_with_pandas(project, seed, keep, some):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.choice([0.0, -0.0, 1.5, np.nan], 80),
            "long": rng.choice([2**62, 2**62 + 1], 80),
            "text": pd.array(rng.choice(["a", "A", None], 80), TEXT),
            "when": pd.to_datetime(rng.choice([1, 2], 80), unit="ns"),
            "y": pd.array(rng.choice(["p", "q"], 80), TEXT),
        }
    )
    columns = ["x", "text", "y"] if some else None
    result = project.run(table, [{"drop_duplicates": {"columns": columns, "keep": keep}}])
    assert_same_rows(result, table.drop_duplicates(columns, keep=keep))


def test_an_id_is_recognised_once_its_repeats_are_dropped(project):
    table = mixed_table().assign(id=np.arange(200) * 7)
    result = project.run(pd.concat([table, table[:5]]), ["drop_duplicates", "smote"])
    assert set(result.train["id"]) == set(table["id"])


def test_drop_missing_looks_at_features_and_target_unless_told(project):
    table = mixed_table()
    table.loc[:9, "id"] = None
    table.loc[20:22, "y"] = None
    assert_same_rows(project.run(table, ["drop_missing"]), table.dropna(subset=["score", "y"]))
    named = project.run(table, [{"drop_missing": ["id", "y"]}])
    assert_same_rows(named, table.dropna(subset=["id", "y"]))
    lenient = project.run(table, [{"drop_missing": {"allow": 1}}])
    assert_same_rows(lenient, table.dropna(subset=["y"]))


def test_drop_missing_names_the_column_that_would_empty_the_table(project):
    with pytest.raises(bf.DataError, match="All 200 rows have missing values: 200 in void"):
        project.run(mixed_table().assign(void=np.nan), ["drop_missing"])


@pytest.mark.parametrize(
    ("condition", "query"),
    [
        ({"column": "age", "min": 30, "below": 60}, "30 <= age < 60"),
        ({"column": "AGE", "above": 30, "max": 60}, "30 < age <= 60"),
        ({"column": "score", "max": 0.5}, "score <= 0.5"),
        ({"column": "region", "keep": ["North", "east"]}, "region != 'south'"),
        ({"column": "region", "drop": "south"}, "region != 'south'"),
        ({"column": "flag", "keep": ["1.0"]}, "flag == 1"),
        ({"column": "seen", "min": "2024-03-01"}, "seen >= '2024-03-01'"),
    ],
)
def test_filter(project, condition, query):
    table = mixed_table()
    assert_same_rows(project.run(table, [{"filter": condition}]), table.query(query))


def test_filter_tells_long_ids_apart(project):
    table = mixed_table().assign(id=2**62 + np.arange(200))
    result = project.run(table, [{"filter": {"column": "id", "drop": [2**62 + 1]}}])
    assert_same_rows(result, table.drop(index=1))


def test_filter_reads_a_date_in_the_columns_time_zone(project):
    table = mixed_table()
    table["seen"] = table["seen"].dt.tz_localize("Asia/Shanghai")
    day = table["seen"][0]
    result = project.run(table, [{"filter": {"column": "seen", "min": str(day.date())}}])
    assert_same_rows(result, table[table["seen"] >= day])


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        ({"column": "region", "min": "a"}, "categories, which have no order"),
        ({"column": "age", "min": "old"}, "'old' is not one"),
        ({"column": "seen", "min": "03/04/2024"}, "year first"),
        ({"column": "agee", "min": 1}, "Did you mean 'age'"),
        ({"column": "age", "min": 500}, "would remove all 200 rows"),
    ],
)
def test_filter_errors(project, condition, message):
    with pytest.raises(bf.DataError, match=message):
        project.run(mixed_table(), [{"filter": condition}])


def test_a_class_goes_only_when_the_recipe_means_it(project):
    table = mixed_table([("a", 50), ("b", 20), ("c", 3)])
    table.loc[table["y"] == "c", "age"] = 5
    with pytest.raises(bf.DataError, match=r"every row of class 'c' \(3\)"):
        project.run(table, [{"filter": {"column": "age", "min": 18}}])
    for step in [{"filter": {"column": "y", "drop": "c"}}, {"drop_rare_classes": 4}]:
        assert project.run(table, [step, "smote"]).steps[-1].classes == {"a": 50, "b": 50}
    assert "Dropped" not in notes_of(project.run(table, [{"drop_rare_classes": 3}]))


def test_shuffle_reorders_and_the_provenance_follows(project):
    table = mixed_table()
    result = project.run(table, ["shuffle"])
    assert list(result.train["id"]) != list(table["id"])
    assert_same_rows(result, table.take(result.provenance.sort_values("position")["row"]))
