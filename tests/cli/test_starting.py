"""`init` and `check --data`."""

import json

import numpy as np
import pandas as pd
import pytest
from support import TARGETS, mixed_table, real_table

import balanceflow as bf
from balanceflow.cli import main


def started(table, *options, target="y"):
    table.to_csv("table.csv", index=False)
    assert main(["init", "table.csv", "--target", target, *options]) == 0
    return bf.run("recipe.yaml")


def step_names(result):
    return [step.step for step in result.steps]


def test_init_profiles_a_table_and_its_recipe_runs(capsys):
    table = mixed_table()
    result = started(table)
    lines = [line.split() for line in capsys.readouterr().out.splitlines()]
    gaps = table["score"].isna().sum()
    assert ["score", "number", str(gaps), str(200 - gaps), "feature"] in lines
    assert ["id", "category", "0", "200", "carried:", "looks", "like", "an", "identifier"] in lines
    assert ["yes", "40", "20.0%"] in lines
    assert step_names(result) == ["load", "split", "smote", "export"]


@pytest.mark.parametrize(("rare", "kept"), [(1500, 1200), (20, 1600)])
def test_init_under_samples_a_large_table_but_leaves_enough(rare, kept):
    table = pd.DataFrame({"x": np.linspace(0, 1, 60_000), "y": np.arange(60_000) < rare})
    assert started(table).steps[-1].classes["False"] == kept


@pytest.mark.parametrize("name", ["arrhythmia", "car", "ecoli", "sick"])
def test_init_on_real_tables(name):
    assert main(["init", str(real_table(name)), "--target", TARGETS[name]]) == 0
    assert len(set(bf.run("recipe.yaml").steps[-1].classes.values())) == 1


def test_init_deals_with_gaps_in_the_target_lone_rows_and_repeated_ids():
    table = mixed_table().assign(patient_id=np.arange(200) // 2)
    table.loc[:1, "y"] = [None, "odd"]
    result = started(table)
    assert step_names(result)[1:3] == ["drop_missing", "drop_rare_classes"]
    assert not set(result.train["patient_id"]) & set(result.test["patient_id"])


@pytest.mark.parametrize("name", ["a: b", "#1", "?", "no", "x, y", "null", "[是]", "two\nlines"])
def test_init_writes_any_name_as_text(name):
    table = mixed_table().rename(columns={"y": name, "seen": f"{name} 2"})
    table.loc[0, name] = None
    assert name in started(table, target=name).train


def test_init_passes_keys_to_load_and_finds_the_table_from_another_folder(project, capsys):
    mixed_table().assign(region="北").to_csv("t.csv", index=False, encoding="gb18030")
    command = ["init", "t.csv", "--target", "y", "-o", "recipes/mine.yaml"]
    assert main(command) == 1
    assert "--set load.KEY=VALUE" in capsys.readouterr().err
    assert main([*command, "--set", "load.encoding=gb18030"]) == 0
    assert "../t.csv" in (project.folder / "recipes/mine.yaml").read_text("utf-8")
    assert set(bf.run("recipes/mine.yaml").train["region"]) == {"北"}


def test_init_groups_by_the_person_wherever_the_columns_stand():
    who = np.arange(480) // 6
    columns = {"zip_code": 1000 + who % 60, "visit_id": np.arange(480) % 61, "patient_id": who}
    table = pd.DataFrame(columns).assign(x=np.sin(np.arange(480)), y=who % 5 == 0)
    result = started(table)
    assert not set(result.train["patient_id"]) & set(result.test["patient_id"])


def test_init_writes_its_guesses_with_their_reasons(project):
    rng = np.random.default_rng(0)
    who = rng.integers(300, size=2000)
    y = rng.random(300)[who] < 0.2
    source = rng.choice(np.arange(1, 7), 2000, p=[0.3, 0.02, 0.3, 0.02, 0.3, 0.06])
    table = pd.DataFrame({"n": range(2000), "who": who, "source": source, "y": y})
    result = started(table.assign(visits=1 + rng.poisson(2, 2000), refund=y + rng.random(2000)))
    text = project.recipe.read_text()
    assert "- n  # looks like an identifier" in text and "- who  # behaves like an id" in text
    assert "source: category  # a guess" in text and "visits: category" not in text
    assert "- refund  # gives the whole label away" in text
    assert not set(result.train["who"]) & set(result.test["who"])


def test_init_takes_a_score_for_no_code_and_a_weight_for_no_feature(project, capsys):
    score = np.repeat(np.arange(1, 8), [300, 60, 40, 20, 20, 20, 140])
    table = mixed_table([("a", 500), ("b", 100)]).assign(score=score)
    table.to_csv("a.csv", index=False)
    assert main(["init", "a.csv", "--target", "y", "--set", "weight=age", "--json"]) == 0
    roles = {x["name"]: x["role"] for x in json.loads(capsys.readouterr().out)["columns"]}
    assert roles["age"] == "weight" and "score: category" not in project.recipe.read_text()


@pytest.mark.parametrize("counts", [[100, 4], [100, 30, 3, 2, 1], [700, *[7] * 15]])
def test_compare_takes_what_init_writes_and_the_table_stays_small(counts):
    table = mixed_table([(f"c{at}", n) for at, n in enumerate(counts)])
    assert len(started(table).train) < 8 * len(table)
    settings = ["compare.models=[tree]", "compare.candidates={}", "compare.repeats=1"]
    assert not bf.judge("recipe.yaml", set=settings, jobs=1).entries[0].failure


def test_init_writes_no_recipe_that_cannot_run(project):
    (project.folder / "t.csv").write_text("x,y\n1,a\n2,b\n")
    assert main(["init", "t.csv", "--target", "y"]) == 1
    assert not project.recipe.exists()


def test_init_replaces_nothing_by_accident(project):
    mixed_table().to_csv("t.csv", index=False)
    project.recipe.write_text("mine")
    assert main(["init", "t.csv", "--target", "y"]) == 2
    assert main(["init", "t.csv", "--target", "id", "--force"]) == 1
    assert project.recipe.read_text() == "mine"
    assert main(["init", "t.csv", "--target", "y", "-o", "t.csv", "--force"]) == 2
    assert len(pd.read_csv("t.csv")) == 200


def test_check_data_plans_the_counts_that_a_run_gives(project, capsys):
    under = {"random_under": {"counts": {"no": 100}}}
    export = {"export": {"train": "out/train.csv"}}
    project.write(
        mixed_table(), ["split", under, {"smote": {"ratio": 0.5}}, "enn", "encode", export]
    )
    files = set(project.folder.iterdir())
    assert main(["check", "recipe.yaml", "--data", "--json"]) == 0
    printed = capsys.readouterr()
    planned = json.loads(printed.out)["recipes"][0]["steps"]
    assert ["smote", "100", "50", "150", "40", "exact"] in map(str.split, printed.err.splitlines())
    assert set(project.folder.iterdir()) == files
    assert [step["exact"] for step in planned] == [True] * 4 + [False] * 3
    ran = bf.run("recipe.yaml").steps
    assert [step["classes"] for step in planned[:4]] == [step.classes for step in ran[:4]]


@pytest.mark.parametrize(
    ("steps", "keys", "wrong"),
    [
        ([{"smote": {"counts": {"Ja": 500}}}], {}, "'Ja'"),
        (["smote", {"enn": {"classes": ["nein"]}}], {}, "'nein'"),
        ([{"smote": {"within": ["regio"]}}], {}, "'regio'"),
        (["smote", "encode", {"drop": ["region"]}], {}, "'region'"),
        (["smote"], {"carry": ["Y"]}, "'y' is the target"),
        (["smote"], {"compare": {"positive": "ill"}}, "'ill'"),
        ([], {"compare": {"candidates": {"a": [{"smote": {"counts": {"ill": 9}}}]}}}, "'ill'"),
    ],
)
def test_check_data_finds_wrong_columns_and_labels(project, capsys, steps, keys, wrong):
    project.write(mixed_table(), steps, **keys)
    assert main(["check", "recipe.yaml", "--data"]) != 0
    assert wrong in capsys.readouterr().err


def test_init_carries_only_what_gives_the_whole_label_away(project, capsys):
    table = mixed_table([("a", 400), ("b", 100), ("c", 60)])
    result = started(table.assign(status=table.y + "!", telling=table.y == "c"))
    assert "status" not in result.features and "telling" in result.features
    text = project.recipe.read_text()
    assert "- status  # gives the whole label away" in text and "# 'telling' alone" in text
    assert "'telling' alone" in capsys.readouterr().err


def test_commands_take_a_recipe_that_was_run_with_data(project, capsys):
    steps = ["split", "scale", {"export": {"fitted": "fitted.json", "test": "test.csv"}}]
    table = mixed_table().drop(columns="seen")
    table.to_csv("new.csv", index=False)
    result = bf.run(project.write(None, steps), data=table)
    assert main(["apply", "recipe.yaml", "new.csv", "-o", "out.csv"]) == 0
    assert np.allclose(pd.read_csv("out.csv").amount, result.apply(table).amount)
    assert main(["status", "recipe.yaml"]) == 0
    assert main(["explain", "recipe.yaml", "0"]) == 2
    assert main(["apply", "fitted.json", "new.csv", "-o", "out.csv"]) == 2
    said = capsys.readouterr().err
    assert "takes its rows from `data`" in said and "This is a fitted file" in said
