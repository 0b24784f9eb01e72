"""A continuous target, against the definitions by brute force."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.cbook import boxplot_stats
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.stats import norm
from support import real_table

import balanceflow as bf
from balanceflow.registry import Registry

TARGETS = {"medical_cost": "charges", "forest_fires": "area"}
SAMPLERS = [name for name, step in Registry().built_in.items() if step.is_sampler]
RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3))
Y = np.sinh(X[:, 0] + RNG.normal(size=400) / 2)


def run(data, target, *steps, rare="auto", **keys):
    recipe = {"version": 1, "target": target, "rare": rare, "steps": list(steps), **keys}
    return bf.run(recipe, data=data)


@pytest.fixture(params=TARGETS)
def real(request):
    table, target = pd.read_csv(real_table(request.param)), TARGETS[request.param]
    holes = np.random.default_rng(0).random(table.shape) < 0.03
    return table.mask(holes & (table.columns != target)), target


def test_auto_takes_the_box_plots_outliers_of_the_training_rows(real):
    table, target = real
    result = run(table, target, "split")
    [box] = boxplot_stats(result.train[target])
    high = len(box["fliers"])
    assert result.steps[-1].classes == {"common": len(result.train) - high, "high": high}
    assert result.fitted.document["classes"]["rare"] == {"above": box["whishi"]}
    share = (table[target] > box["whishi"]).mean()
    assert abs((result.test[target] > box["whishi"]).mean() - share) < 0.02


@pytest.mark.parametrize("sampler", ["smote", "smogn"])
def test_new_targets_are_rare_and_could_be_real(real, sampler):
    table, target = real
    limit = table[target].quantile(0.9)
    train = run(table, target, sampler, rare={"above": limit}).train
    new = train[target][len(table) :]
    assert (train[target] > limit).sum() == (table[target] <= limit).sum()
    assert new.between(limit, table[target].max(), inclusive="right").all()
    assert new.equals(new.round(6 if target == "charges" else 2))


def test_the_target_is_blended_with_the_same_t_and_is_no_feature():
    sampler = bf.Resampler(["smote"], rare={"above": 2, "below": -3})
    X_out, y_out = sampler.fit_resample(X, Y)
    made = sampler.provenance_[400:]
    base, other, t = made["base"].to_numpy(int), made["other"].to_numpy(int), made["t"].to_numpy()
    assert np.allclose(y_out[400:], Y[base] + t * (Y[other] - Y[base]))
    ranges = np.select([Y > 2, Y < -3], ["high", "low"], "common")
    assert np.array_equal(X_out, bf.Resampler(["smote"]).fit_resample(X, ranges)[0])
    assert np.array_equal(sampler.fit_resample(sparse.csr_array(X), Y)[1], y_out)


@pytest.mark.parametrize("step", [*SAMPLERS, {"borderline_smote": {"variant": 2}}], ids=str)
def test_every_sampler_keeps_each_row_in_its_range(step):
    sampler = bf.Resampler([step], rare={"above": 2})
    y_out = sampler.fit_resample(X, Y)[1]
    assert np.array_equal(y_out > 2, Y[sampler.sample_indices_] > 2)
    assert len(y_out) != len(Y)


def test_smogn_blends_with_near_neighbours_and_else_adds_noise():
    sampler = bf.Resampler(["smogn"], rare={"above": 2}, distance="raw")
    X_out, y_out = sampler.fit_resample(X, Y)
    rare, made = np.flatnonzero(Y > 2), sampler.provenance_[400:]
    apart = cdist(X, X)
    np.fill_diagonal(apart, np.nan)
    reach = np.nanmedian(apart[:, rare], axis=1) / 2
    fifth = np.sort(apart[:, rare], axis=1)[:, 4]
    base, blended = made["base"].to_numpy(int), made["other"].notna().to_numpy()
    used = apart[base[blended], made["other"][blended].to_numpy(int)]
    assert (used < reach[base[blended]]).all() and (used <= fifth[base[blended]]).all()
    assert (fifth >= reach)[base[~blended]].all() and 0.1 < blended.mean() < 0.9
    both = np.column_stack([X, Y])
    moves = (np.column_stack([X_out, y_out])[400:] - both[base])[~blended]
    assert np.allclose(moves.std(axis=0) / both[rare].std(axis=0), 0.02, rtol=0.25)


def test_density_weights_follow_the_paper(real):
    table, target = real
    y = table[target].to_numpy()
    density = norm.pdf(y[:, None], y, 1.06 * y.std() * len(y) ** -0.2).sum(axis=1)
    wanted = np.maximum(1 - 0.9 * (density - density.min()) / np.ptp(density), 1e-6)
    train = run(table, target, {"reweight": {"method": "density", "alpha": 0.9}}).train
    assert np.allclose(train["sample_weight"], wanted / wanted.mean(), rtol=2e-3)


@pytest.mark.parametrize(
    ("y", "rare", "message"),
    [
        (Y, None, r"(?s)continuous.*rare='auto'.*`label`"),
        (np.arange(400.0), "auto", r"(?s)nothing is rare.*rare=\{'above'"),
        (Y, {"above": 1e9}, "No value .* is above 1,000,000,000"),
        (Y, {"above": float(np.sort(Y)[-2])}, r"(?s)high range has 1 training row.*Move its limit"),
        (Y, {"above": -1}, "outnumber the common ones"),
        (Y, {"above": 0, "below": 1}, "`below` the lesser"),
        (Y, {"over": 1}, "takes `above` and `below`"),
        (Y.astype(str), "auto", "target of numbers"),
        (np.where(Y > 5, np.nan, Y), "auto", "missing values"),
    ],
)
def test_bad_input_names_the_fix(y, rare, message):
    with pytest.raises(bf.BalanceflowError, match=message):
        bf.Resampler(["smote"], rare=rare).fit_resample(X, y)


@pytest.mark.parametrize(("name", "target"), [*TARGETS.items(), ("medical_cost", "age")])
def test_init_proposes_rare_and_the_report_draws_the_target(name, target, cli, tmp_path):
    told = cli("init", real_table(name), "--target", target, "--json").json
    assert (told["rare"] == "auto") == (target != "age")  # ages have no outliers
    assert 0.08 < told["classes"]["high"] / told["rows"] < 0.15
    result = bf.run("recipe.yaml", report="page.html")
    assert result.steps[-1].classes["high"] == result.steps[-1].classes["common"]
    assert "The target before and after" in (tmp_path / "page.html").read_text()


def test_target_encoding_gives_a_levels_mean_value():
    table = pd.read_csv(real_table("medical_cost"))
    result = run(table, "charges", {"encode": {"method": "target", "columns": ["smoker"]}})
    means = table.groupby("smoker")["charges"].transform("mean")
    assert np.allclose(result.apply(table)["smoker"], means, rtol=0.01)


def test_arff_keeps_the_target_a_number_and_class_steps_are_refused(project):
    table = pd.DataFrame(X).add_prefix("x").assign(y=Y)
    project.run(table, [{"export": "o.arff"}], rare="auto")
    assert "@attribute y numeric" in (project.folder / "o.arff").read_text()
    for step in "drop_rare_classes", "merge_rare_classes":
        with pytest.raises(bf.DataError, match="give `rare` a limit"):
            run(table, "y", step)
