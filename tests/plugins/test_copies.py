"""A copy of a built-in step, offered by a plugin, is treated as the built-in is."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import yaml
from support import ROOT, mixed_table

import balanceflow as bf
from balanceflow.registry import Registry

STEPS = {
    "load": {"path": "in.csv", "encoding": "cp1252"},
    "rename": {"y": "outcome", "id": "customer"},
    "replace": {"region": {"east": "west"}},
    "drop": ["flag"],
    "filter": {"column": "age", "min": 20},
    "select": ["seen", "amount", "score", "age", "region"],
    "split": {"time": "seen"},
    "impute": {"indicator": True},
    "clip": {},
    "scale": {},
    "encode": {},
    "drop_constant": {},
    "export": {"train": "train.csv", "fitted": "fitted.json", "folds": "folds"},
}


def everything_about(folder, cli, copied):
    """What each command makes of the recipe, with the plugins' prefixes taken out."""
    folder.mkdir()
    table, plugins, steps = mixed_table(), [], []
    table.to_csv(folder / "in.csv", index=False)
    table.drop(columns=["y", "id", "flag"]).to_csv(folder / "new.csv", index=False)
    for name, parameters in STEPS.items():
        if copied:
            function = Registry().built_in[name].function
            source = (ROOT / f"{function.__module__.replace('.', '/')}.py").read_text()
            hook = f"\n@bf.hookimpl\ndef balanceflow_steps():\n    return [{function.__name__}]\n"
            (folder / f"my_{name}.py").write_text(source + hook)
            plugins += ["--plugin", folder / f"my_{name}.py"]
        steps.append({f"my_{name}.{name}" if copied else name: parameters})
    compare = {"models": ["logistic"], "folds": 2, "candidates": {"near": ["near_miss"]}}
    keys = {"version": 1, "target": "outcome", "carry": ["customer"], "compare": compare}
    (recipe := folder / "r.yaml").write_text(yaml.safe_dump({**keys, "steps": steps}))

    def said(*words):
        outcome = cli(words[0], recipe, *words[1:], *plugins, "--json")
        assert outcome.status == 0, outcome.err
        return json.loads(re.sub(r"my_\w+\.", "", outcome.out))

    said("run")
    lock = json.loads(re.sub(r"my_\w+\.", "", (folder / "r.lock").read_text()))
    # The fitted file names its steps, prefix and all.
    lock["steps"][-1]["outputs"].pop(1)
    return {
        "lock": [lock["steps"], lock["inputs"]],
        "apply": said("apply", folder / "new.csv", "-o", folder / "o.csv")["notes"],
        "applied": (folder / "o.csv").read_text(),
        "explain": said("explain", "train.csv:3")["cells"],
        "compare": said("compare", "--jobs", "1"),
    }


def test_copies_behave_as_the_built_in_steps(tmp_path, cli):
    built_in = everything_about(tmp_path / "a", cli, copied=False)
    assert everything_about(tmp_path / "b", cli, copied=True) == built_in
    assert "region_west" in built_in["applied"]


PLUGIN = """
from typing import Annotated
import balanceflow as bf

@bf.step("columns", apply=lambda frame, names: frame.rename(columns=names))
def retitle(table):
    table.renamed = {table.target: "outcome"}
    return table.renamed

@bf.step("source")
def both(source, *, files: Annotated[dict[str, str], bf.Param("", file="input")]):
    import pandas as pd
    return pd.concat([pd.read_csv(source.path(path)) for path in files.values()])

@bf.hookimpl
def balanceflow_steps():
    return [retitle, both]
"""


@pytest.fixture
def plugin(tmp_path):
    (tmp_path / "mine.py").write_text(PLUGIN)
    return tmp_path / "mine.py"


def test_apply_works_after_a_plugin_renames_the_target(project, cli, plugin):
    recipe = project.write(mixed_table(), ["mine.retitle", {"export": {"fitted": "f.json"}}])
    bf.run(recipe, plugins=[plugin])
    mixed_table().drop(columns="y").to_csv("new.csv", index=False)
    assert cli("apply", recipe, "new.csv", "-o", "o.csv", "--plugin", plugin).status == 0
    assert list(pd.read_csv("o.csv")) == list(mixed_table())[:-1]


def test_inputs_given_as_a_mapping_are_in_the_lock(project, cli, plugin):
    mixed_table().to_csv("a.csv", index=False)
    recipe = project.write(None, [{"mine.both": {"files": {"first": "a.csv"}}}])
    bf.run(recipe, plugins=[plugin])
    mixed_table(seed=1).to_csv("a.csv", index=False)
    assert "a.csv has changed" in cli("status", recipe, "--plugin", plugin, "--json").out


def test_a_report_path_may_start_at_home(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))
    recipe = project.write(mixed_table(), [], compare={"models": ["logistic"], "candidates": {}})
    assert bf.judge(recipe, report="~/x.html", jobs=1).outputs == [project.folder / "x.html"]


SHIFT = """
import balanceflow as bf

def apply(frame, fitted):
    return frame.assign(lent=frame["lent"] - 9000)

def changes(fitted, columns):
    return bf.Changes({"lent": ["lent"]}, scales={"lent": (9000, 1)})

@bf.step("columns", apply=apply, changes=changes)
def shift(table: bf.Table):
    pass

@bf.hookimpl
def balanceflow_steps():
    return [shift]
"""


def test_so_may_a_recipe_a_plugin_and_a_fitted_file(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.folder))
    (project.folder / "none.py").write_text(SHIFT)
    recipe = project.write(mixed_table(), ["random_over", {"export": {"fitted": "f.json"}}])
    assert len(bf.run(f"~/{recipe.name}", plugins=["~/none.py"]).train) > 200
    assert bf.correct_probabilities(np.array([[0.5, 0.5]]), "~/f.json").max() > 0.5


def test_orderings_survive_a_plugin_that_declares_its_scales(project):
    (file := project.folder / "own.py").write_text(SHIFT)
    rng = np.random.default_rng(0)
    lent = rng.integers(10, 500, 600) * 10
    repaid = np.minimum(lent, rng.integers(100, 9000, 600))
    table = pd.DataFrame({"lent": lent, "repaid": repaid, "y": np.arange(600) < 100})
    made = bf.run(project.write(table, ["own.shift", "smote"]), plugins=[file]).train
    assert (made["repaid"] <= made["lent"] + 9000).all()


def test_held_out_rows_do_not_reach_new_rows_through_a_plugins_scales(project):
    (file := project.folder / "own.py").write_text(SHIFT)
    rng, parts = np.random.default_rng(0), ["train"] * 800 + ["test"] * 200
    table = pd.DataFrame({"lent": rng.lognormal(7, 1, 1000), "y": rng.random(1000) < 0.2})
    recipe = {"version": 1, "target": "y"}
    recipe["steps"] = ["own.shift", {"split": {"column": "part"}}, "smote"]
    first, second = (
        bf.run(recipe, data=table.assign(lent=lent, part=parts), plugins=[file]).train
        for lent in (table["lent"], table["lent"].where(table.index < 800, 1000))
    )
    pd.testing.assert_frame_equal(first, second)


def test_a_name_that_only_starts_like_a_home_is_a_file(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    (project.folder / "~own.py").write_text(SHIFT)
    project.write(mixed_table(), ["random_over", {"export": {"fitted": "~f.json"}}]).rename(
        "~r.yml"
    )
    assert len(bf.run("~r.yml", plugins=["~own.py"]).train) > 200
    assert bf.correct_probabilities(np.array([[0.5, 0.5]]), "~f.json").max() > 0.5
