"""Times reading and writing a CSV against pandas, on long and wide tables and on folders.

Each measurement runs in a new process. Time is the least of several runs, without imports.
Memory is the process's peak above what it held before the work. Exits 1 if a target is missed.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

from balanceflow.io.options import ReadOptions
from balanceflow.io.read.table import read
from balanceflow.io.write.table import write


def made_up_table(rows: int) -> pd.DataFrame:
    """20 columns: full and rounded floats, counts (one with gaps), categories, an id, a time."""
    rng = np.random.default_rng(0)
    columns = {"id": pd.Series(rng.permutation(rows)).map("C{:07}".format)}
    columns |= {f"score_{i}": rng.normal(size=rows) for i in range(6)}
    columns |= {f"amount_{i}": rng.lognormal(4, 1, rows).round(2) for i in range(4)}
    columns |= {f"count_{i}": rng.integers(10 ** (i + 1), size=rows) for i in range(3)}
    columns["visits"] = pd.Series(rng.poisson(9, rows), dtype="Int64").mask(rng.random(rows) < 0.1)
    towns = ["Köln", "New York", "Portland, OR", "北京"]
    columns |= {f"town_{i}": rng.choice(towns, rows) for i in range(3)}
    columns["seen"] = np.datetime64("2024-01-01") + rng.integers(3e7, size=rows).astype("m8[s]")
    columns["label"] = np.where(rng.random(rows) < 0.02, "yes", "no")
    return pd.DataFrame(columns)


def gene_table() -> pd.DataFrame:
    rng = np.random.default_rng(0)
    levels = pd.DataFrame(rng.lognormal(1, 1, (200, 20_000)).round(4)).add_prefix("gene_")
    return levels.assign(label=np.where(rng.random(200) < 0.15, "tumour", "normal"))


def small_files(above: Path, count: int) -> Path:
    """A folder of that many files, of 100 rows each."""
    (folder := above / f"{count}-files").mkdir()
    table = made_up_table(100 * count)
    for number in range(count):
        write(table[100 * number :][:100], folder / f"part-{number}.csv", "csv")
    return folder


def measure(task: str, file: Path) -> dict[str, float]:
    output = file.with_name("output.csv")
    frame = pd.read_parquet(file.with_suffix(".parquet")) if task in ("write", "to_csv") else None
    work = {
        "load": lambda: read(ReadOptions(file.name), file.parent, "label"),
        "read_csv": lambda: pd.read_csv(file, dtype=str),
        "pandas": lambda: pd.concat(map(pd.read_csv, file.iterdir() if file.is_dir() else [file])),
        "write": lambda: write(frame, output, "csv"),
        "to_csv": lambda: frame.to_csv(output, index=False),
    }[task]
    write(made_up_table(10), output, "csv")
    read(ReadOptions(output.name), file.parent, "label")
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    work()
    seconds = time.perf_counter() - start
    done.set()
    return {"seconds": seconds, "megabytes": (max(sizes) - sizes[0]) / 1e6}


def best(task: str, file: Path, repeats: int) -> dict[str, float]:
    command = [sys.executable, __file__, "--measure", task, str(file)]
    runs = [json.loads(subprocess.check_output(command)) for _ in range(repeats)]
    return min(runs, key=lambda run: run["seconds"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.measure:
        print(json.dumps(measure(arguments.measure[0], Path(arguments.measure[1]))))
        return 0

    def timed(case: str, tasks: tuple[str, ...], file: Path) -> dict[str, dict[str, float]]:
        runs = {task: best(task, file, arguments.repeats) for task in tasks}
        for task, run in runs.items():
            print(f"{case:>14} {task:<8} {run['seconds']:6.2f} s {run['megabytes']:6.0f} MB")
        return runs

    small, large = {}, {}
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "table.csv")
        for rows, results, tasks in (
            (130_000, small, ("read_csv", "load", "to_csv", "write")),
            (1_300_000, large, ("load", "write")),
        ):
            table = made_up_table(rows)
            table.to_parquet(file.with_suffix(".parquet"))
            write(table, file, "csv")
            results |= timed(f"{rows:,} rows", tasks, file)
        gene_table().to_parquet(file.with_suffix(".parquet"))
        write(gene_table(), file, "csv")
        wide = timed("200 x 20,000", ("pandas", "load", "to_csv", "write"), file)
        few, many = (
            timed(f"{count:,} files", ("pandas", "load"), small_files(Path(folder), count))
            for count in (500, 5000)
        )
    ours, theirs = (
        sum(wide[task]["seconds"] for task in tasks)
        for tasks in (("load", "write"), ("pandas", "to_csv"))
    )
    ratios = [
        ("wide load and write / pandas", ours / theirs, 1),
        ("500 files / pandas", few["load"]["seconds"] / few["pandas"]["seconds"], 1),
        ("10 times the files", many["load"]["seconds"] / few["load"]["seconds"], 12),
        ("load / read_csv", small["load"]["seconds"] / small["read_csv"]["seconds"], 2),
        ("write / to_csv", small["write"]["seconds"] / small["to_csv"]["seconds"], 1 / 3),
        *(
            (f"{task} {what}, 10 times the rows", large[task][what] / small[task][what], 12)
            for task in large
            for what in ("seconds", "megabytes")
        ),
    ]
    for name, ratio, most in ratios:
        print(f"{name:<36} {ratio:5.2f} (at most {most:.2f}){'' if ratio <= most else ' MISSED'}")
    return int(any(ratio > most for _, ratio, most in ratios))


if __name__ == "__main__":
    sys.exit(main())
