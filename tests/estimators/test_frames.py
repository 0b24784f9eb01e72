import datetime
import decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import balanceflow as bf


def loans():
    rng, rows = np.random.default_rng(0), range(60)
    return pl.DataFrame(
        {
            "loan_id": [None, *(2**60 + n for n in rows[1:])],
            "amount": pl.Series(rng.normal(size=60), dtype=pl.Float32),
            "visits": pl.Series([None if n % 9 == 0 else n % 7 for n in rows], dtype=pl.UInt8),
            "fee": pl.Series([decimal.Decimal(n) / 4 for n in rows], dtype=pl.Decimal(38, 2)),
            "opened": [datetime.date(2024, 1, 1 + n % 28) for n in rows],
            "region": pl.Series(["n", "s", None] * 20, dtype=pl.Categorical),
            "grade": pl.Series(["b", "a"] * 30, dtype=pl.Enum(["b", "a", "c"])),
            "note": ["x", None, "y"] * 20,
            "paid": [True, None, False] * 20,
            "tags": [[n] for n in rows],
            "y": ["no"] * 45 + ["yes"] * 15,
        }
    )


@pytest.mark.parametrize("library", ["polars", "arrow"])
def test_a_foreign_frame_comes_back_with_its_types_and_long_ids(library):
    table = loans()
    X = table.drop("y") if library == "polars" else table.drop("y").to_arrow()
    y = table["y"] if library == "polars" else table.to_arrow()["y"]
    sampler = bf.Resampler(["smote"])
    X_out, y_out = sampler.fit_resample(X, y)
    assert (type(X_out), type(y_out), X_out.schema) == (type(X), type(y), X.schema)
    X_out = pl.DataFrame(X_out)
    assert X_out[:60].rows() == table.drop("y").rows()
    assert X_out["loan_id"].to_list() == table["loan_id"][sampler.sample_indices_].to_list()
    assert pl.Series(y_out).to_list() == ["no"] * 45 + ["yes"] * 45
    assert list(sampler.feature_names_in_) == table.columns[:-1]


@pytest.mark.parametrize("spell", [float, str])
def test_numbers_with_stray_words_are_asked_about(spell):
    X = pd.DataFrame({"c": [*(spell(n / 8) for n in range(58)), "unknown", "refused"]})
    y = np.arange(60) % 4 == 0
    with pytest.raises(bf.DataError, match=r"(?s)'unknown', 'refused'.*types=\{'c': 'category'\}"):
        bf.Resampler(["smote"]).fit_resample(X, y)
    assert len(bf.Resampler(["smote"], types={"c": "category"}).fit_resample(X, y)[1]) == 90


def test_levels_from_python_are_taken_as_they_are():
    X = pd.DataFrame({"genotype": ["AA", "Aa", "aa"] * 20})
    steps = [{"filter": {"column": "genotype", "keep": ["aa"]}}]
    X_out, _ = bf.Resampler(steps).fit_resample(X, np.arange(60) % 2)
    assert X_out["genotype"].tolist() == ["aa"] * 20
