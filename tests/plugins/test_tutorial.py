"""Follows docs/how-to/plugins.md, and holds the reference pages to the code."""

import importlib.util
import inspect
import os
import re
import shlex
import site
import subprocess
import sysconfig
import venv
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.utils.testing import all_estimators
from sampling_support import Run, clouds, nearest
from support import ROOT

import balanceflow as bf
from balanceflow.registry import Registry
from balanceflow.testing import CHECKS


def page(name):
    return next((ROOT / "docs").rglob(name)).read_text(encoding="utf-8")


def write_files(folder):
    """Writes the tutorial's files, and returns its commands."""
    tutorial = page("plugins.md").split("To try a file")[0]
    for name, text in re.findall(r'```\w+ title="(.*?)"\n(.*?)```', tutorial, re.DOTALL):
        (folder / name).write_text(text, encoding="utf-8")
    return re.search(r"```sh notest\n(.*?)```", tutorial, re.DOTALL)[1].splitlines()


def new_environment(folder):
    """Its Python. It sees this environment's packages, so nothing is downloaded."""
    venv.create(folder, symlinks=os.name != "nt", with_pip=not importlib.util.find_spec("pip"))
    paths = sysconfig.get_paths("venv", {"base": folder, "platbase": folder})
    lines = [f"import site; site.addsitedir({each!r})\n" for each in site.getsitepackages()]
    Path(paths["purelib"], "outer.pth").write_text("".join(lines))
    return Path(paths["scripts"], "python")


def test_from_an_empty_folder_to_a_recipe_that_uses_the_plugin(tmp_path):
    python, folder = new_environment(tmp_path / "venv"), tmp_path / "acme"
    folder.mkdir()
    (folder / "pytest.py").write_text("raise ImportError('the suite must not need pytest')")
    said = ""
    for program, *words in map(shlex.split, write_files(folder)):
        module = [] if program == "python" else ["-m", program]
        offline = ["--no-index", "--no-build-isolation"] if program == "pip" else []
        done = subprocess.run(
            [python, *module, *words, *offline], cwd=folder, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        said += done.stdout
    assert "Longest move." in said
    first, second = pd.read_csv(folder / "out/balanced.csv")["class"].value_counts()
    assert first == second > 250
    assert "acme-bf" in (folder / "recipe.lock").read_text()
    assert "acme" not in Registry().prefixes()


def test_nudge_moves_a_short_way_towards_a_neighbour(tmp_path):
    write_files(tmp_path)
    X, y = clouds(120, 30)
    step = {"acme_bf.nudge": {"reach": 0.2, "k": 2, "ratio": 0.75}}
    run = Run([step], X, y, distance="raw", plugins=[tmp_path / "acme_bf.py"])
    assert run.counts == {0: 120, 1: 90}
    assert 0.15 < run.t.max() < 0.2
    assert (nearest(X, run.base, 2, np.flatnonzero(y)) == run.other[:, None]).any(axis=1).all()


def test_the_pages_name_every_check_and_public_name():
    assert re.findall(r"^\| `(\w+)` \|", page("plugins.md").split("| Check |")[1], re.M) == [
        *CHECKS
    ]
    public = [*bf.__all__, *(name for name in vars(bf.Data) if not name.startswith("_"))]
    reference = page("python.md") + page("plugins.md")
    assert {name for name in public if not re.search(rf"[`.]{name}\b|# {name}", reference)} == set()


def test_the_migration_table_has_every_class_and_parameter():
    rows = re.findall(r"^\| `([A-Z]\w+)` \| `(\w+).*?\|(.*)\|", page("imbalanced-learn.md"), re.M)
    theirs = dict(all_estimators("sampler"))
    assert {name for name, _, _ in rows} == theirs.keys() - {"FunctionSampler"}
    steps = Registry().built_in
    for name, step, text in rows:
        shared = {"sampling_strategy", "random_state", "n_jobs"}
        assert inspect.signature(theirs[name]).parameters.keys() - shared <= set(
            re.findall(r"`(\w+)`", text)
        )
        assert set(re.findall(r"→ `(\w+)`", text)) <= {x.name for x in steps[step].parameters()}
