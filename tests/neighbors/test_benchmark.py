"""The benchmark command runs, and its checks can fail. Nothing here looks at a time."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"


@pytest.mark.skipif(sys.platform == "win32", reason="peak memory comes from getrusage")
def test_a_small_job_prints_its_row():
    options = ["main", "--only=all_knn", "--scale=0.04", "--runs=1"]
    command = [sys.executable, FOLDER / "samplers.py", *options]
    row = subprocess.check_output(command, text=True).splitlines()[-1]
    assert row.startswith("| `all_knn` | reference | 5,200 |") and row.endswith("| same rows |")


@pytest.mark.parametrize(
    ("seconds", "median"), [([1, 5, 2, 4, 3, 0], 3), ([9, 1, 8, 0, 0], 8), ([40, 0, 0], 40)]
)
def test_quick_runs_are_repeated_and_the_median_counts(monkeypatch, seconds, median):
    monkeypatch.syspath_prepend(FOLDER)
    runs = iter({"wall": each} for each in seconds)
    median_run = importlib.import_module("samplers").median_run
    assert median_run(lambda: next(runs), 5, "wall") == {"wall": median}


@pytest.mark.parametrize("check", ["rows", "sizes", "removed", "inertia"])
def test_results_that_differ_do_not_pass(monkeypatch, check):
    monkeypatch.syspath_prepend(FOLDER)
    job = importlib.import_module("sampler_jobs").Job("main", ["enn"], "peer", check=check)
    agreement = importlib.import_module("sampler_report").agreement
    peer = {"rows": "a", "sizes": [970, 990], "inertia": 100}
    assert agreement(job, [1000, 50], peer, peer)[0]
    uncleaned = {"rows": "b", "sizes": [1000, 1000], "inertia": 103}
    assert not agreement(job, [1000, 50], uncleaned, peer)[0]
