"""What realistic values cost and gain against `values: exact`, for `smote` on public tables.

    python benchmarks/realism.py FOLDER [--only WORD] [--folds 5]

FOLDER holds the CSV files that `TABLES` names. Exits with 1 if a new row breaks a rule,
or if mean average precision falls by more than 0.005.
"""

from __future__ import annotations

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import balanceflow as bf

# Each table's target, and the labels that count as rare; else all but the commonest do.
TABLES = {
    "clean/mammography": ("class", None),
    "clean/phoneme": ("class", None),
    "clean/online_shoppers": ("Revenue", None),
    "clean/bank_marketing": ("y", None),
    "clean/telco_churn": ("Churn", None),
    "clean/sick": ("Class", None),
    "clean/ecoli": ("site", ["imU"]),
    "clean/arrhythmia": ("class", [2, 10]),
    "clean/medical_cost": ("smoker", None),
    "as-published/cervical_cancer": ("Biopsy", None),
    "as-published/give_me_some_credit": ("SeriousDlqin2yrs", None),
    "as-published/insurance_claims": ("fraud_reported", None),
}
MODELS = {
    "lightgbm": lambda: LGBMClassifier(verbose=-1, n_jobs=1, random_state=0),
    "logistic": lambda: make_pipeline(StandardScaler(), LogisticRegression(max_iter=300)),
}
VALUES = ("exact", "realistic")
TOLERANCE = 0.005


def loaded(path: Path, target: str, rare: list | None) -> tuple[pd.DataFrame, np.ndarray]:
    result = bf.run({"version": 1, "target": target, "steps": [{"load": str(path)}]})
    labels = result.train[target]
    y = labels.isin(rare) if rare else labels != labels.mode()[0]
    X = result.train[result.features]
    return X.astype(dict.fromkeys(X.select_dtypes("number"), float)), y.to_numpy(int)


def impossible(real: pd.DataFrame, new: pd.DataFrame) -> np.ndarray:
    """The new rows that break a plain rule, found here by brute force.

    A rule is a value in 30 or more distinct rows that always comes with one value of another
    column, against odds of a billion to one; or a column's greatest number of decimals.
    """
    real, broken = real.drop_duplicates(), np.zeros(len(new), bool)
    for name in real.select_dtypes("number"):
        for digits in range(9):
            if real[name].round(digits).equals(real[name]):
                broken |= ((new[name].round(digits) - new[name]).abs() > 0).to_numpy()
                break
    both = pd.concat([real, new]).apply(lambda column: pd.factorize(column)[0]).to_numpy()
    ours, theirs = both[: len(real)], both[len(real) :]
    shares = np.array([np.bincount(c + 1)[c + 1] / max(1, (c >= 0).sum()) for c in ours.T]).T
    for column, codes in enumerate(ours.T):
        for value in np.flatnonzero(np.bincount(codes + 1)[1:] >= 30):
            group, made = ours[codes == value], theirs[theirs[:, column] == value]
            fixed = group.max(axis=0)
            is_constant = ((group == fixed) | (group < 0)).all(axis=0) & (fixed >= 0)
            chance = np.where(group < 0, 1, shares[codes == value]).prod(axis=0)
            differs = (made != fixed) & (made >= 0) & is_constant & (chance < 1e-9)
            broken[theirs[:, column] == value] |= differs.any(axis=1)
    return broken


def measured(X: pd.DataFrame, y: np.ndarray, values: str, folds: int) -> dict[str, float]:
    sampler, found = bf.Resampler(values=values), []
    for train, test in StratifiedKFold(folds, shuffle=True, random_state=0).split(X, y):
        real = X.iloc[train]
        grown, labels = sampler.fit_resample(real, y[train])
        new, hashes = grown[len(real) :], pd.util.hash_pandas_object(grown, index=False)
        row = {"copies": hashes[len(real) :].isin(hashes[: len(real)]).mean()}
        row["impossible"] = impossible(real, new).mean()
        matrix = pd.get_dummies(pd.concat([grown, X.iloc[test]]), dtype=float)
        matrix = matrix.fillna(matrix[: len(real)].median()).fillna(0).to_numpy(float)
        for name, make in MODELS.items():
            scores = make().fit(matrix[: len(grown)], labels).predict_proba(matrix[len(grown) :])
            row[name] = average_precision_score(y[test], scores[:, 1])
        found.append(row)
    return dict(pd.DataFrame(found).mean())


def run_seconds(path: Path, target: str, values: str) -> float:
    steps, seconds = [{"load": str(path)}, "smote"], []
    for _ in range(3):
        started = time.process_time()
        bf.run({"version": 1, "target": target, "values": values, "steps": steps})
        seconds.append(time.process_time() - started)
    return float(np.median(seconds))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", default="")
    parser.add_argument("--folds", type=int, default=5)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    rows = {}
    for name, (target, rare) in TABLES.items():
        if options.only in name:
            path = options.folder / f"{name}.csv"
            X, y = loaded(path, target, rare)
            for values in VALUES:
                rows[path.stem, values] = measured(X, y, values, options.folds)
                rows[path.stem, values]["CPU seconds"] = run_seconds(path, target, values)
    table = pd.DataFrame(rows).T.unstack()
    table.loc["mean"] = mean = table.mean()
    print(table.to_string(float_format="{:.4f}".format))
    loss = max(mean[model, "exact"] - mean[model, "realistic"] for model in MODELS)
    return int(loss > TOLERANCE or mean["impossible", "realistic"] > 0)


if __name__ == "__main__":
    raise SystemExit(main())
