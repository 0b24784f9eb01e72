import numpy as np
import pandas as pd
import pytest

import balanceflow as bf

DAYS = np.arange(200) % 100 * 2.0
TABLE = pd.DataFrame(
    {"x": np.sin(np.arange(200)), "days": DAYS, "code": np.resize(list("AABCDAAE"), 200)}
)


def run(*steps, data=TABLE, target="y", **keys):
    return bf.run({"version": 1, "target": target, "steps": list(steps), **keys}, data=data)


@pytest.mark.parametrize(
    ("rule", "wanted"),
    [
        ({"above": 90}, (DAYS > 90) * 1),
        ({"below": 30}, (DAYS < 30) * 1),
        ({"above": 30, "below": 90}, ((DAYS > 30) & (DAYS < 90)) * 1),
        ({"above": 90, "below": 30}, ((DAYS > 90) | (DAYS < 30)) * 1),
        ({"cuts": [30, 90]}, pd.cut(DAYS, [-1, 30, 90, 999], labels=False)),
        ({"cuts": [30], "names": ["ok", "late"]}, np.where(DAYS <= 30, "ok", "late")),
    ],
)
def test_limits_make_the_target_and_its_source_is_carried(rule, wanted):
    result = run({"label": {"from": "days", **rule}})
    assert result.train["y"].tolist() == wanted.tolist()
    assert result.features == ["x", "code"]


def test_an_unlisted_code_is_an_error_in_a_run_and_in_apply():
    classes = {"good": ["A"], "bad": ["B", "C", "D"]}
    with pytest.raises(bf.DataError, match=r"(?s)'E'.*`other`"):
        run({"label": {"from": "code", "classes": classes}})
    rest = run({"label": {"from": "code", "classes": classes, "other": "odd"}})
    assert rest.steps[-1].classes == {"good": 100, "bad": 75, "odd": 25}
    result = run({"label": {"from": "code", "classes": classes}}, data=TABLE.query("code != 'E'"))
    assert list(result.apply(TABLE[["x", "days"]])) == ["x", "days"]
    with pytest.raises(bf.DataError, match="'E'"):
        result.apply(TABLE)


def test_a_missing_source_gives_a_missing_label():
    data, step = TABLE.assign(days=TABLE["days"].mask(DAYS == 4)), {"from": "days", "above": 90}
    with pytest.raises(bf.DataError, match="no label in 2 of 200"):
        run({"label": step}, data=data)
    assert len(run({"label": step}, {"drop_missing": ["y"]}, data=data).train) == 198


def test_the_target_can_be_made_from_itself_and_is_never_overwritten():
    result = run({"label": {"from": "days", "above": 90}}, "smote", target="days")
    assert result.train["days_source"][:200].tolist() == DAYS.tolist()
    assert (result.features, set(result.train["days"])) == (["x", "code"], {0, 1})
    with pytest.raises(bf.DataError, match="would overwrite"):
        run({"label": {"from": "days", "above": 90}}, target="code")


def test_a_plugins_step_may_make_the_target(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import balanceflow as bf\n"
        "@bf.step('columns', apply=lambda frame, _: frame.assign(y=frame.pop('days') > 150))\n"
        "def late(table):\n    return None\n"
        "@bf.hookimpl\ndef balanceflow_steps():\n    return [late]\n"
    )
    recipe = {"version": 1, "target": "y", "steps": ["mine.late", "random_over"]}
    result = bf.run(recipe, data=TABLE, plugins=[tmp_path / "mine.py"])
    assert result.steps[-1].classes == {"False": 152, "True": 152}
    with pytest.raises(bf.DataError, match="The target 'z' is not in the table"):
        bf.run(recipe | {"target": "z"}, data=TABLE, plugins=[tmp_path / "mine.py"])


def test_a_long_tail_is_folded_by_the_training_rows():
    data = TABLE.assign(y=[*"a" * 120, *"b" * 60, *(f"t{n // 2}" for n in range(20))])
    result = run({"merge_rare_classes": {"min_rows": 10, "into": "rare"}}, data=data)
    assert result.steps[-1].classes == {"a": 120, "b": 60, "rare": 20}
    assert result.apply(data[:2].assign(y=["b", "new"]))["y"].tolist() == ["b", "rare"]


def test_what_is_made_from_a_carried_column_stays_carried():
    step = {"label": {"from": "code", "classes": {"1": ["A"]}, "other": "0"}}
    assert run(step, "split", {"encode": {"columns": ["code"]}}).features == ["x", "days"]
    listed = run({"encode": {"columns": ["code"]}}, data=TABLE.assign(y=DAYS > 90), carry=["code"])
    assert listed.features == ["x", "days"] and "code_A" in listed.train


def test_a_code_that_no_row_has_is_named():
    step = {"label": {"from": "code", "classes": {"bad": ["B", "zz"]}, "other": "ok"}}
    assert "No row has 'zz'" in run(step).steps[-1].notes[0]


def test_misplaced_labels_get_advice_that_fits():
    step = {"label": {"from": "days", "above": 90}}
    with pytest.raises(bf.DataError, match="Move `label` above `split`"):
        run("split", step)
    with pytest.raises(bf.DataError, match="holds dates"):
        run(step, data=TABLE.assign(days=pd.Timestamp("2024-01-01")))
    with pytest.raises(bf.DataError, match="cannot also be the label's source"):
        run(step, weight="days")


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float[pyarrow]", "float64"])
def test_a_value_on_the_limit_is_not_above_it_at_any_width(dtype):
    table = pd.DataFrame({"rate": pd.Series([0.1, 0.3, 0.7, 0.9], dtype=dtype), "x": 1.5})
    steps = [{"label": {"from": "rate", "above": 0.3}}]
    recipe = {"version": 1, "target": "y", "steps": steps}
    assert bf.run(recipe, data=table).train["y"].tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("name", ["inf", "9" * 20])
def test_a_class_that_is_named_like_no_whole_number_is_text(name):
    result = run({"label": {"from": "days", "cuts": [30], "names": ["1", name]}})
    assert {*result.train["y"]} == {"1", name}
