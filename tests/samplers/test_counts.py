"""How many rows come out, and when a run stops instead."""

import numpy as np
import pandas as pd
import pytest
from sampling_support import BLENDERS, OVER, UNDER, Run, clouds, with_parameters
from support import TEXT

import balanceflow as bf


def sizes_of(made):
    return tuple(made.counts[label] for label in sorted(made.counts))


@pytest.mark.parametrize(
    ("before", "steps", "after"),
    [
        ((100, 10), [{"smote": {"ratio": 0.29}}], (100, 29)),
        ((100, 10), [{"random_over": {"ratio": 0.57}}], (100, 57)),
        ((200, 7), [{"random_under": {"ratio": 0.07}}], (100, 7)),
        ((100, 50), [{"smote": {"ratio": 0.5}}], (100, 50)),
        ((100, 50), [{"adasyn": {"ratio": 0.2}}], (100, 50)),
        ((100, 50), [{"random_under": {"ratio": 0.5}}], (100, 50)),
        ((200, 50, 10), [{"smote": {"ratio": 0.5}}], (200, 100, 100)),
        ((200, 50, 10), [{"random_under": {"ratio": 0.1}}], (100, 50, 10)),
        (
            (100, 20),
            [{"random_under": {"counts": {0: 60}}}, {"smote": {"counts": {1: 60}}}],
            (60, 60),
        ),
        ((100, 20), [{"smote": {"counts": {0: 60, 1: 60}}}], (100, 60)),
        ((300, 20), ["svm_smote"], (300, 300)),
        ((100, 90), ["adasyn"], (100, 100)),
        ((100, 30), ["adasyn"], (100, 100)),
        ((300, 20), ["kmeans_smote"], (300, 300)),
        ((300, 30), ["instance_hardness"], (30, 30)),
    ],
    ids=str,
)
def test_counts_are_met_exactly(run, before, steps, after):
    assert sizes_of(run(steps, *clouds(*before))) == after


@pytest.mark.parametrize(
    "step", ["borderline_smote", "adasyn", {"borderline_smote": {"variant": 2}}], ids=str
)
def test_without_hard_rows_all_are_used_and_the_run_says_so(run, step):
    made = run([step], *clouds(50, 10, apart=50, columns=1))
    assert sizes_of(made) == (50, 50)
    assert "all its rows were used" in made.notes


@pytest.mark.parametrize("step", BLENDERS)
def test_a_class_that_is_all_noise_still_grows(step):
    X, y = np.arange(200.0)[:, None], (np.arange(200) % 25 == 12).astype(int)
    made = Run([step], X, y)
    assert sizes_of(made) == (192, 192)
    assert ("all its rows were used" in made.notes) == (step not in ("smote", "adasyn"))


@pytest.mark.parametrize("step", OVER + UNDER, ids=str)
def test_identical_rows_meet_their_counts(step):
    X, y = clouds(100, 20)
    X[y == 1] = 1.0
    for table in (X, np.ones_like(X)):
        assert sizes_of(Run([step], table, y)) == ((100, 100) if step in OVER else (20, 20))


@pytest.mark.parametrize("step", ["smote", "adasyn", "borderline_smote", "svm_smote"])
def test_a_small_class_uses_the_neighbours_it_has_and_says_so(run, step):
    made = run([step], *clouds(40, 5))
    assert sizes_of(made) == (40, 40)
    assert "only 5 rows in class '1', used 4 neighbours instead of 5" in made.notes


def test_seven_rows_under_five_folds_are_scored():
    from imblearn.pipeline import make_pipeline
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import cross_val_score

    model = make_pipeline(bf.Resampler(["smote"]), LogisticRegression())
    scores = cross_val_score(model, *clouds(70, 7), scoring="roc_auc", error_score="raise")
    assert np.isfinite(scores).all()


@pytest.mark.parametrize("step", BLENDERS)
def test_a_class_of_one_row_stops_a_blender(run, step):
    with pytest.raises(bf.DataError, match=r"(?s)Class '2' has 1 training row.*random_over"):
        run([step], *clouds(40, 10, 1))


def scattered():
    X, y = clouds(200, 16, 14, apart=30)
    X[y == 1] = X[y == 0][::13] + 1e-3
    return X, y


@pytest.mark.parametrize("step", ["enn", "repeated_enn", "all_knn", "neighborhood_cleaning"])
def test_a_cleaner_that_would_empty_a_class_stops_and_names_it(run, step):
    with pytest.raises(bf.DataError, match=r"every row of class '1' \(16\)"):
        run([step], *scattered())


def test_smote_enn_on_alternating_points_stops_and_writes_nothing(project):
    table = pd.DataFrame({"x": np.arange(41) + 0.5, "y": np.resize(["even", "odd"], 41)})
    with pytest.raises(bf.DataError, match="every row of class 'even'"):
        project.run(table, ["smote", "enn", {"export": "out.csv"}])
    assert not (project.folder / "out.csv").exists()


@pytest.mark.parametrize("dtype", [TEXT, "category", object])
@pytest.mark.parametrize("padded", ["no ", " no", "no\u00a0"])
def test_padded_labels_make_no_class_of_their_own(run, dtype, padded):
    X, y = clouds(200, 30)
    labels = pd.Series(np.array(["no", "yes"], object)[y])
    labels[np.flatnonzero(y == 0)[:3]] = padded
    assert run(["random_under"], X, labels.astype(dtype)).counts == {"no": 30, "yes": 30}


@pytest.mark.parametrize("dtype", ["int64", "float64", "Int64"])
def test_an_amount_is_not_taken_for_classes(run, dtype):
    amounts = pd.Series(np.resize(np.arange(21) * 50, 210), dtype=dtype)
    with pytest.raises(bf.DataError, match="looks continuous"):
        run(["smote"], clouds(210)[0], amounts)


@pytest.mark.parametrize(
    ("name", "values", "rows", "is_amount"),
    [
        ("amount", np.arange(21), 210, True),
        ("unitsSold_qty", np.arange(1, 13), 120, True),
        ("订单金额", np.arange(15), 150, True),
        ("y", np.arange(15) * 5, 45, True),
        ("y", np.arange(26), 260, False),
        ("month", np.arange(1, 13), 120, False),
        ("y", np.arange(15) * 100, 150, False),
        ("y", np.r_[1:11, 14:17], 30, False),
        ("amount", np.array([0, 50, 100]), 30, False),
    ],
)
def test_few_whole_numbers_are_judged_by_name_and_spread(name, values, rows, is_amount):
    X, y = clouds(rows)[0], pd.Series(np.resize(values, rows), name=name)
    if is_amount:
        with pytest.raises(bf.DataError, match="looks continuous"):
            bf.Resampler(["random_over"]).fit(X, y)
    else:
        assert set(bf.Resampler(["random_over"]).fit_resample(X, y)[1]) == set(values)


@pytest.mark.parametrize(
    ("x", "is_count"),
    [
        ([1, 2, 3, 10, 11, 12], False),
        ([20, 22, 25, 26, 29, 30], False),
        ([3, 1, 2, 6, 5, 4], False),
        ([1, 2, 3, 4, 5, 6], True),
    ],
)
def test_a_tiny_tables_measurements_are_not_taken_for_a_count(run, x, is_count):
    X = pd.DataFrame({"x": x, "z": [0.5, 0.1, 0.3, 0.9, 0.2, 0.4]})
    assert ("identifier" in str(run(["smote"], X, [0, 0, 0, 0, 1, 1]).notes)) == is_count


@pytest.mark.parametrize("step", OVER + UNDER, ids=str)
def test_within_shares_the_rows_out_by_stratum(step):
    X, y = clouds(120, 40)
    site = np.random.default_rng(0).choice(["a", "b", None], 160, p=[0.6, 0.3, 0.1])
    made = Run([with_parameters(step, within=["site"])], pd.DataFrame(X).assign(site=site), y)
    label, factor = (1, 3) if step in OVER else (0, 1 / 3)
    before = pd.Series(site[y == label]).fillna("gap").value_counts()
    after = made.X["site"][made.y == label].fillna("gap").value_counts()
    assert (after - factor * before).abs().max() < 1
    assert after.sum() == factor * before.sum()


def test_within_leaves_out_rows_that_are_alone_in_their_stratum():
    X, y = clouds(30, 6)
    site = np.zeros(36, int)
    site[np.flatnonzero(y == 1)[:2]] = [1, 2]
    step = {"smote": {"within": ["site"]}}
    made = Run([step], pd.DataFrame(X).assign(site=site), y)
    assert set(made.new["site"]) == {0}
    assert "2 of the rows of class '1' are alone" in made.notes
    with pytest.raises(bf.DataError, match="share a stratum"):
        Run([step], pd.DataFrame(X).assign(site=np.arange(36)), y)


def test_a_count_too_large_for_memory_is_refused():
    with pytest.raises(bf.DataError, match="of memory"):
        Run([{"smote": {"counts": {1: 10**13}}}], *clouds(30, 6))
