"""Holds `RebalancedClassifier` against the plain model and against scikit-learn's own calibration.

    python benchmarks/calibration.py mammography.csv:class sick.csv:Class [--rows N] [--folds N]

Each table has two classes. The model is LightGBM on one thread, and every figure is from held-out
folds. `mean` is the mean probability over the prevalence. `brier` and `cost` are over those of the
unsampled model at a threshold of 0.5, with a miss costing ten false alarms. The peer is
`CalibratedClassifierCV` around the same steps, at the same threshold as ours.

Last come the CPU seconds of 100 bags of trees on the first table, whose features must be numbers.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from imblearn.ensemble import BalancedBaggingClassifier
from imblearn.pipeline import make_pipeline
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.model_selection import StratifiedKFold, cross_val_predict
from sklearn.tree import DecisionTreeClassifier
from threadpoolctl import threadpool_limits

import balanceflow as bf

MISS = 10
STEPS = (["smote"], ["smote", "enn"], ["random_under"])


def read(table, rows):
    path, _, target = table.rpartition(":")
    frame = pd.read_csv(path, skipinitialspace=True).dropna(axis=1, how="all")
    frame = frame.sample(min(rows, len(frame)), random_state=0)
    labels = frame.pop(target)
    texts = frame.select_dtypes(exclude=["number", "bool"]).nunique()
    frame = frame.drop(columns=texts.index[texts > len(frame) / 2])
    frame = frame.astype(dict.fromkeys(texts.index[texts <= len(frame) / 2], "category"))
    return Path(path).stem, frame, (labels == labels.value_counts().idxmin()).to_numpy(int)


def scores(model, X, y, folds, threshold):
    cv = StratifiedKFold(folds, shuffle=True, random_state=0)
    chance = cross_val_predict(model, X, y, cv=cv, method="predict_proba")[:, 1]
    cost = np.where(chance >= threshold, 1 - y, MISS * y).mean()
    return pd.Series({"mean": chance.mean(), "brier": ((chance - y) ** 2).mean(), "cost": cost})


def compared(name, X, y, folds):
    model = LGBMClassifier(n_jobs=1, verbose=-1)
    plain = scores(model, X, y, folds, 0.5)
    plain["mean"] = y.mean()
    for steps in STEPS:
        rivals = {
            "ours": bf.RebalancedClassifier(model, steps, costs={"miss": MISS, "false_alarm": 1}),
            "peer": CalibratedClassifierCV(make_pipeline(bf.Resampler(steps), model)),
        }
        for who, rival in rivals.items():
            ratios = scores(rival, X, y, folds, 1 / (1 + MISS)) / plain
            yield {"steps": "+".join(steps), "table": name, "who": who, **ratios}


def seconds(model, X, y):
    started = time.process_time()
    model.fit(X, y)
    return time.process_time() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tables", nargs="+", metavar="FILE:TARGET")
    parser.add_argument("--rows", type=int, default=12_000, help="at most this many of each table")
    parser.add_argument("--folds", type=int, default=3)
    given = parser.parse_args()
    warnings.simplefilter("ignore", bf.ResamplerNote)
    tables = [read(table, given.rows) for table in given.tables]
    lines = pd.DataFrame([line for table in tables for line in compared(*table, given.folds)])
    for index in (["steps", "table"], ["steps"]):
        print(lines.pivot_table(["mean", "brier", "cost"], index, "who").round(3), end="\n\n")
    _, X, y = tables[0]
    for model in (
        bf.RebalancedClassifier(DecisionTreeClassifier(), ["random_under"], bags=100),
        BalancedBaggingClassifier(DecisionTreeClassifier(), n_estimators=100),
    ):
        median = np.median([seconds(model, X.to_numpy(), y) for _ in range(3)])
        print(f"{type(model).__name__}: {median:.2f} s")


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
