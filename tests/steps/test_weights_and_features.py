import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score
from sklearn.preprocessing import TargetEncoder
from sklearn.utils.class_weight import compute_sample_weight
from support import mixed_table

import balanceflow as bf

TABLE = mixed_table().assign(w=np.arange(200) % 7 + 0.5)


def run(*steps, data=TABLE, **keys):
    return bf.run({"version": 1, "target": "y", "steps": list(steps), **keys}, data=data)


def test_a_weight_is_no_feature_and_new_rows_inherit_it():
    result = run("scale", "smote", weight="w")
    bases = result.provenance["base"].dropna().to_numpy(int)
    assert "w" not in result.features
    assert result.train["w"].tolist() == [*TABLE["w"], *TABLE["w"][bases]]


@pytest.mark.parametrize("bad", [np.nan, -1, np.inf])
def test_weights_are_checked(bad):
    with pytest.raises(bf.DataError, match="position 3"):
        run("split", weight="w", data=TABLE.assign(w=TABLE["w"].mask(TABLE.index == 3, bad)))


def test_balanced_weights_are_scikit_learns_and_spare_the_test_rows():
    result = run("split", "reweight", {"select": ["age"]})
    wanted = compute_sample_weight("balanced", result.train["y"])
    assert np.allclose(result.train["sample_weight"], wanted)
    assert (result.test["sample_weight"] == 1).all()
    assert (result.features, list(result.apply(TABLE))) == (["age"], ["age", "y"])


def test_original_weights_undo_the_sampling():
    steps = [{"smote": {"ratio": 0.5}}, "random_under", {"reweight": "original"}]
    totals = run(*steps, weight="w").train.groupby("y")["w"].sum()
    assert np.allclose(totals, TABLE.groupby("y")["w"].sum())
    with pytest.raises(bf.RecipeError, match="Move `reweight` below `smote`"):
        run("reweight", "smote")


def test_a_resampler_carries_weights():
    sampler = bf.Resampler(["smote", "tomek"])
    X, y, weights = sampler.fit_resample(TABLE[["amount", "age"]], TABLE["y"], TABLE["w"])
    assert weights.tolist() == TABLE["w"][sampler.sample_indices_].tolist()
    assert (list(X), len(y)) == (["amount", "age"], len(weights))


@pytest.mark.parametrize("sampler", ["smote", "random_under"])
def test_each_stratum_meets_the_ratio(sampler):
    train = run({sampler: {"within": ["region"], "each": True}}).train
    counts = pd.crosstab(train["region"], train["y"])
    assert counts["no"].equals(counts["yes"])


def test_date_parts_agree_with_the_date_in_new_rows_too():
    result = run({"date_parts": {"parts": ["month", "weekday", "week"]}}, "smote")
    days = [day.to_pydatetime() for day in result.train["seen"]]
    found = result.train[["seen_month", "seen_weekday", "seen_week"]].to_numpy().tolist()
    assert found == [[day.month, day.weekday(), day.isocalendar().week] for day in days]
    assert {"seen_month", "seen"} & {*result.features} == {"seen_month"}


def test_frequency_counts_real_rows_only():
    result = run("smote", {"encode": "frequency"})
    shares = TABLE["region"].value_counts(normalize=True)
    assert np.allclose(result.train["region"][:200], TABLE["region"].map(shares))
    assert result.apply(TABLE[:1].assign(region="west"))["region"].tolist() == [0]


@pytest.mark.parametrize("order", [1, -1])
def test_target_encoding_shows_no_row_its_own_label(order):
    rng = np.random.default_rng(0)
    codes = [f"p{n}" for n in rng.integers(700, size=2000)]
    data = pd.DataFrame({"code": codes, "y": (rng.random(2000) < 0.2) * 1})
    result = run("split", *["random_over", {"encode": "target"}][::order], data=data)
    assert abs(roc_auc_score(result.train["y"], result.train["code"]) - 0.5) < 0.07
    rows = result.provenance.query("made_by == 'load'").sort_values("position")
    train, test = (data.loc[rows[rows["part"] == x]["row"]] for x in ("train", "test"))
    wanted = TargetEncoder().fit(train[["code"]], train["y"]).transform(test[["code"]])
    assert np.allclose(result.test["code"], wanted[:, 0])


def test_thousands_of_levels_are_not_one_hot_encoded():
    data = pd.DataFrame({"code": [f"p{n // 3}" for n in range(6000)], "y": [0, 0, 1] * 2000})
    with pytest.raises(bf.DataError, match=r"(?s)2,000 columns.*target.*frequency"):
        run("encode", data=data)


def test_exports_can_flag_new_rows_and_leave_carried_columns_out(project):
    export = {"train": "a.csv", "test": "b.csv", "flag": "made", "carried": False}
    result = project.run(TABLE, ["split", "smote", "shuffle", {"export": export}], weight="w")
    train, test = (pd.read_csv(project.folder / name) for name in ("a.csv", "b.csv"))
    rows = result.provenance.query("part == 'train'").sort_values("position")
    assert train["made"].tolist() == (rows["made_by"] == "smote").tolist()
    assert list(train) == list(test) == [*result.features, "y", "w", "made"]
    assert not test["made"].any()


def test_no_step_spoils_or_loses_the_weights():
    with pytest.raises(bf.DataError, match="negative"):
        run("split", {"scale": {"columns": ["w"]}}, "smote", weight="w")
    with pytest.raises(bf.DataError, match="cannot also be what the split goes by"):
        run({"split": {"group": "w"}}, weight="w")
    sampler, X = bf.Resampler(["random_over", {"reweight": "original"}]), TABLE[["age"]]
    with pytest.raises(bf.RecipeError, match="Pass `sample_weight`"):
        sampler.fit_resample(X, TABLE.y)
    assert sampler.fit_resample(X, TABLE.y, np.ones(200))[2].sum() == pytest.approx(200)
