"""A frame, a dense matrix, a sparse matrix and a recipe give the same rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import balanceflow as bf

STEPS = [
    "smote",
    {"smote": {"categories": "vote"}},
    {"borderline_smote": {"variant": 2}},
    {"random_over": {"shrinkage": 1}},
    "cluster_centroids",
    "near_miss",
    "enn",
    "smogn",
]


def odd_columns(rng, rows=120):
    def normal():
        return rng.normal(size=rows)

    def some(share):
        return rng.random(rows) < share

    pages = rng.poisson(1, rows)
    columns = [normal(), normal().round(1), normal() * 1e300, normal() * 1e-300, np.zeros(rows)]
    columns += [normal() * some(0.1), pages, (pages > 0) * abs(normal()), 5 * some(0.5) - 2]
    columns += [np.where(some(0.1), odd, normal()) for odd in (np.nan, np.inf, 999)]
    return np.column_stack([*columns, some(0.1), np.where(some(0.2), np.nan, some(0.5))]) + 0.0


def assert_alike(X, y, step, **settings):
    frame, sampler = pd.DataFrame(X).add_prefix("x"), bf.Resampler([step], **settings)
    recipe = {"version": 1, "target": "y", "steps": [step], **settings}
    expected = bf.run(recipe, data=frame.assign(y=y)).train.to_numpy()
    assert len(expected) != len(X)
    for held in (X, frame, sparse.csr_array(X)):
        rows, labels = sampler.fit_resample(held, y)
        rows = rows.toarray() if sparse.issparse(rows) else rows
        np.testing.assert_array_equal(np.column_stack([rows, labels]), expected)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("distance", ["scaled", "raw", "cosine"])
@pytest.mark.parametrize("step", STEPS, ids=str)
def test_odd_columns(step, distance):
    rng = np.random.default_rng(STEPS.index(step))
    X, amount = odd_columns(rng), rng.exponential(size=120).round(2)
    y, rare = (amount, {"rare": {"above": 1.5}}) if step == "smogn" else (1 * (amount > 1.5), {})
    for values in ("realistic", "exact"):
        assert_alike(X, y, step, distance=distance, values=values, **rare)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("words", [30, 300, 1200])
@pytest.mark.parametrize("step", ["smote", "cluster_centroids", "enn"])
def test_flags_of_words(step, words):
    rng = np.random.default_rng(words)
    X = rng.random((100, words)) < np.append([0.5, 0.6, 0.9], np.full(words - 3, 0.05))
    assert_alike(X.astype(float), 1 * (np.arange(100) < 25), step)
