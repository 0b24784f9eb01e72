"""SMOGN on a continuous target, against the imbreg package and against SMOTE on classes.

    pip install imbreg
    python benchmarks/rare_values.py

Both libraries bring the box plot's high outliers and the other rows to the same size. Times are
warm medians. Exits with 1 if the rows differ in distribution, or a floor is missed.
"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable
from typing import Any

import imbreg
import numpy as np
import pandas as pd
from scipy.stats import ks_2samp

import balanceflow as bf

MOST_KS = 0.05


def table(rows: int) -> tuple[pd.DataFrame, pd.Series]:
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(rows, 20))).add_prefix("x")
    return X, np.exp(X.iloc[:, :5].sum(axis=1) / 3 + rng.normal(size=rows) / 2).rename("y")


def timed(job: Callable[[], Any], runs: int) -> tuple[float, Any]:
    result, seconds = job(), []
    for _ in range(runs):
        start = time.perf_counter()
        job()
        seconds.append(time.perf_counter() - start)
    return float(np.median(seconds)), result


def against_imbreg() -> bool:
    X, y = table(10_000)
    steps = [{"smogn": {"counts": {"high": 5000}}}, "random_under"]
    ours, (X_out, y_out) = timed(lambda: bf.Resampler(steps, rare="auto").fit_resample(X, y), 9)
    frame = X.assign(y=y)
    theirs, wanted = timed(lambda: imbreg.smogn_regress(frame, thr_rel=1, pert=0.02, seed=0), 3)
    found = X_out.assign(y=y_out)
    apart = max(ks_2samp(found[name], wanted[name]).statistic for name in frame)
    print(f"10,000 rows: {ours:.3f} s, imbreg {theirs:.2f} s, {theirs / ours:.0f} times (floor 20)")
    print(f"  {len(found):,} and {len(wanted):,} rows; largest KS distance of a column {apart:.3f}")
    return theirs >= 20 * ours and apart <= MOST_KS


def against_classes() -> bool:
    X, y = table(130_000)
    first, third = y.quantile([0.25, 0.75])
    labels = y > third + 1.5 * (third - first)
    plain, _ = timed(lambda: bf.Resampler(["smote"]).fit_resample(X, labels), 5)
    met = True
    for step in "smote", "smogn":
        seconds, _ = timed(lambda x=step: bf.Resampler([x], rare="auto").fit_resample(X, y), 5)
        print(f"130,000 rows: {step} {seconds:.2f} s, {seconds / plain:.1f} times smote on classes")
        met &= seconds < 3 * plain
    return met


if __name__ == "__main__":
    sys.exit(not all([against_imbreg(), against_classes()]))
