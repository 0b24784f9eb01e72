"""Two measurements on a local Dask cluster. Each makes its own data and removes it afterwards.

memory: impute, random_under and smote on 20,000,000 rows. No process may hold half the table.
speed:  smote and tomek on 1,300,000 rows. It may take twice as long as in one process.

The exit status is 1 if a target is missed.
"""

import argparse
import json
import logging
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

FEATURES = 20
ROWS_A_FILE = 250_000
MAXRSS_UNIT = 1 if sys.platform == "darwin" else 1024

MEMORY_STEPS = """
  - impute
  - random_under: {ratio: 0.1}
  - smote
  - export: {path: out/train.parquet, provenance: out/rows.parquet}
"""
SPEED_STEPS = """
  - smote
  - tomek
  - export: out/train.parquet
"""


def memory_data(folder, rows):
    """Two normal clouds: 1% of the rows are rare, and 2% of the cells are missing."""
    import numpy as np

    rng = np.random.default_rng(0)
    for start in range(0, rows, ROWS_A_FILE):
        count = min(ROWS_A_FILE, rows - start)
        y = rng.permutation(count) < count // 100
        features = rng.standard_normal((count, FEATURES)) + 0.5 * y[:, None]
        features[rng.random(features.shape) < 0.02] = np.nan
        save(folder, start, features, y)


def speed_data(folder, rows):
    """The reference table of the other benchmarks, with more rows."""
    from sklearn.datasets import make_classification

    features, y = make_classification(
        rows,
        FEATURES,
        n_informative=10,
        n_redundant=5,
        weights=[1 - 3365 / 130_000],
        flip_y=0,
        class_sep=0.8,
        random_state=0,
    )
    for start in range(0, rows, ROWS_A_FILE):
        save(folder, start, features[start:][:ROWS_A_FILE], y[start:][:ROWS_A_FILE])


def save(folder, start, features, y):
    import pandas as pd

    frame = pd.DataFrame(features).add_prefix("x").assign(y=y.astype("int8"))
    frame.to_parquet(folder / f"part-{start // ROWS_A_FILE}.parquet", use_dictionary=False)


def project(folder, make_data, rows, steps):
    import multiprocessing

    (folder / "data").mkdir()
    # Elsewhere, since Linux counts a parent's memory towards the peak of the processes it starts.
    maker = multiprocessing.get_context("spawn").Process(
        None, make_data, args=(folder / "data", rows)
    )
    maker.start()
    maker.join()
    recipe = folder / "recipe.yaml"
    recipe.write_text(f"version: 1\ntarget: y\nsteps:\n  - load: data{steps}")
    return recipe


def run(recipe, *options):
    """The seconds that the whole command takes, the peak memory of its process, and its steps."""
    command = [sys.executable, "-m", "balanceflow", "run", str(recipe), "--json", *options]
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        printed = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - started
    if status:
        sys.exit(f"{' '.join(command)} failed")
    return seconds, usage.ru_maxrss * MAXRSS_UNIT, json.loads(printed)["steps"]


def own_peak():
    return os.getpid(), resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * MAXRSS_UNIT


def start_cluster(folder, workers, memory_limit):
    """With Dask's default settings for spilling. The scheduler is in this process."""
    from distributed import LocalCluster

    return LocalCluster(
        n_workers=workers,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(folder / "workers"),
        silence_logs=logging.ERROR,
    )


def describe(steps):
    return ", ".join(f"{step['step']} {step['seconds']:.1f} s" for step in steps)


def memory(folder, options):
    rows = options.rows or 20_000_000
    table = rows * FEATURES * 8
    limit = int(options.worker_memory * 1e6) if options.worker_memory else table // 2
    recipe = project(folder, memory_data, rows, MEMORY_STEPS)
    with start_cluster(folder, options.workers, limit) as cluster, cluster.get_client() as client:
        before = client.run(own_peak).values()
        seconds, peak, steps = run(recipe, "--dask", cluster.scheduler_address)
        after = client.run(own_peak).values()
    restarted = len(dict(before).keys() - dict(after).keys())
    peaks = {"client": peak, "scheduler": own_peak()[1]}
    peaks |= {f"worker {number}": size for number, (_, size) in enumerate(after, start=1)}
    print(f"{rows:,} rows, {table / 1e6:,.0f} MB; workers limited to {limit / 1e6:,.0f} MB")
    print(f"{seconds:.0f} s: {describe(steps)}; ends with {steps[-1]['classes']}")
    for name, size in peaks.items():
        print(f"{name:10} peak {size / 1e6:6,.0f} MB, {size / table:.2f} of the table")
    print(f"workers restarted: {restarted}")
    if options.verify:
        seconds, peak, _ = run(recipe, "--locked")
        print(f"one process matches the lock: {seconds:.0f} s, peak {peak / 1e6:,.0f} MB")
    return max(peaks.values()) <= table / 2 and not restarted


def speed(folder, options):
    rows = options.rows or 1_300_000
    recipe = project(folder, speed_data, rows, SPEED_STEPS)
    jobs = ["--jobs", str(options.workers)]
    run(recipe, *jobs)  # writes the lock that every timed run must match, and warms the caches
    limit = int(options.worker_memory * 1e6) if options.worker_memory else "auto"
    times = {"one process": [], "--dask local": [], "--dask ADDRESS": []}
    with start_cluster(folder, options.workers, limit) as cluster:
        where = [[], ["--dask", "local"], ["--dask", cluster.scheduler_address]]
        for _ in range(options.repeats):
            for name, dask in zip(times, where, strict=True):
                seconds, _, steps = run(recipe, "--locked", *jobs, *dask)
                times[name].append(seconds)
                print(f"{name:15} {seconds:6.1f} s: {describe(steps)}", flush=True)
    medians = {name: statistics.median(each) for name, each in times.items()}
    print(f"{rows:,} rows on {options.workers} cores, median of {options.repeats}:")
    for name, seconds in medians.items():
        print(f"{name:15} {seconds:6.1f} s, ratio {seconds / medians['one process']:.2f}")
    return max(medians.values()) <= 2 * medians["one process"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("measurement", choices=["memory", "speed"])
    parser.add_argument("--rows", type=int)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--worker-memory", type=float, metavar="MB")
    parser.add_argument("--repeats", type=int, default=3, help="of `speed`")
    parser.add_argument(
        "--verify", action="store_true", help="after `memory`, check the lock in one process"
    )
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="balanceflow-benchmark-") as folder:
        met = {"memory": memory, "speed": speed}[options.measurement](Path(folder), options)
    sys.exit(0 if met else 1)


if __name__ == "__main__":
    main()
