"""Faults that other implementations have in the methods themselves."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, reject
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal
from sampling_support import (
    CLEANERS,
    OVER,
    SAMPLERS,
    UNDER,
    VARIANTS,
    Run,
    clouds,
    nearest,
    tally,
    with_parameters,
)
from support import mixed_table

import balanceflow as bf


@pytest.mark.parametrize("distance", ["scaled", "raw"])
def test_a_duplicate_is_not_taken_for_the_row_itself(run, distance):
    X, y = np.array([[0], [0], [10], [11.1], [12.3]]), [0, 1, 0, 0, 0]
    assert run(["tomek"], X, y, distance=distance).kept.tolist() == [1, 2, 3, 4]


@pytest.mark.parametrize("cleaner", CLEANERS)
def test_spelling_does_not_decide_who_loses_rows_after_smote(run, cleaner):
    X, y = clouds(120, 30)
    first, second = (
        run(["smote", cleaner], X, np.array(names)[y])
        for names in (["no", "yes"], ["legit", "fraud"])
    )
    assert np.array_equal(first.X, second.X)
    assert first.counts["no"] < 120
    assert first.counts["yes"] < 120


@pytest.mark.parametrize("name", ["smote", "random_over"])
def test_a_hundred_rows_from_a_hundred_use_each_once(name):
    X, y = clouds(200, 100)
    assert sorted(Run([name], X, y).base) == np.flatnonzero(y == 1).tolist()


def test_a_majority_vote_takes_text_labels(run):
    X, y = clouds(120, 30)
    step = [{"enn": {"rule": "majority"}}]
    assert run(step, X, np.array(["no", "yes"])[y]).kept.tolist() == run(step, X, y).kept.tolist()


def neighbour_lists(X, y, **settings):
    found = []

    @bf.sampler("cleaning")
    def look(data):
        found.append(data.neighbors(data.rows(), 5))
        return bf.Resample()

    Run([look], X, y, **settings)
    return found[0]


@pytest.mark.parametrize("jobs", [1, 2])
def test_ties_go_to_the_earlier_row_on_any_number_of_threads(jobs):
    X = np.random.default_rng(0).integers(4, size=(1500, 5))
    found = neighbour_lists(X, np.arange(1500) % 3 == 0, distance="raw", jobs=jobs)
    assert np.array_equal(found, nearest(X, np.arange(1500), 5))


@pytest.mark.parametrize("offset", [1.7e9, -1e12])
def test_a_large_offset_leaves_neighbours_exact(offset):
    X, y = clouds(300, 50, columns=20)
    X[:, 0] += offset
    assert np.array_equal(neighbour_lists(X, y, distance="raw"), nearest(X, np.arange(350), 5))


def test_neighbours_among_nanosecond_counts_are_exact():
    steps = np.random.default_rng(0).integers(100, size=(200, 2))
    found = neighbour_lists(
        steps + 1_700_000_000_000_000_000, np.arange(200) % 4 == 0, distance="raw"
    )
    assert np.array_equal(found, nearest(steps, np.arange(200), 5))


def test_sampling_before_the_split_cannot_be_written(project):
    with pytest.raises(bf.RecipeError, match="`smote` comes before `split`"):
        project.run(mixed_table(), ["smote", "split"])


def test_pure_noise_scores_like_chance_under_cross_validation():
    from imblearn.pipeline import make_pipeline
    from sklearn.model_selection import cross_val_score
    from sklearn.neighbors import KNeighborsClassifier

    X, y = clouds(500, 25, apart=0, columns=20)
    model, sampler = KNeighborsClassifier(), bf.Resampler(["smote"])
    leaked = cross_val_score(model, *sampler.fit_resample(X, y), scoring="roc_auc").mean()
    honest = cross_val_score(make_pipeline(sampler, model), X, y, scoring="roc_auc").mean()
    assert leaked > 0.8
    assert honest == pytest.approx(0.5, abs=0.15)


@pytest.mark.parametrize("step", SAMPLERS, ids=str)
def test_test_rows_and_real_rows_come_out_unchanged(project, step):
    table = mixed_table()
    result = project.run(table, ["split", step])
    rows = result.provenance.query("made_by == 'load'")
    unsampled = project.run(table, ["split"]).provenance
    assert rows.query("part == 'test'").equals(unsampled.query("part == 'test'"))
    for part, frame in (("train", result.train), ("test", result.test)):
        real = rows[rows["part"] == part]
        came_out = frame.iloc[real["position"].to_numpy(int)].set_axis(real.index)
        assert_frame_equal(came_out, table.iloc[real["row"]], check_exact=True)
    assert result.provenance["base"].dropna().isin(unsampled.query("part == 'train'")["row"]).all()


CELLS = {
    "float64": st.sampled_from([0.0, -0.0, 0.5, 1e9, np.nan, np.inf]) | st.floats(-9, 9),
    "int8": st.integers(-128, 127),
    "Int64": st.none() | st.integers(0, 3),
    "bool": st.booleans(),
    pd.Series(["text"]).dtype: st.sampled_from(["a", "A", "b", "c", None]),
}


@st.composite
def odd_tables(draw):
    sizes = draw(st.lists(st.integers(2, 9), min_size=2, max_size=4))
    y = np.array(draw(st.permutations(np.repeat(range(len(sizes)), sizes).tolist())))
    dtypes = draw(st.lists(st.sampled_from(list(CELLS)), min_size=1, max_size=3))
    columns = {
        f"x{n}": pd.Series(
            draw(st.lists(CELLS[each], min_size=len(y), max_size=len(y))), dtype=each
        )
        for n, each in enumerate(dtypes)
    }
    return pd.DataFrame(columns).assign(constant=1), y


@given(
    odd_tables(), st.sampled_from(OVER + UNDER + VARIANTS[:9]), st.integers(1, 10), st.booleans()
)
def test_any_table_meets_its_counts_and_stays_in_range(table, step, tenths, raw):
    X, y = table
    before = tally(y)
    made = Run(
        [with_parameters(step, ratio=tenths / 10)], X, y, distance="raw" if raw else "scaled"
    )
    if next(iter(with_parameters(step))) in OVER:
        least = (max(before.values()) * tenths + 5) // 10
        assert made.counts == {label: max(n, least) for label, n in before.items()}
    else:
        most = (min(before.values()) * 20 + tenths) // (2 * tenths)
        assert made.counts == {label: min(n, most) for label, n in before.items()}
    assert_frame_equal(
        made.X[~made.is_new].set_axis(made.kept), X.iloc[made.kept], check_exact=True
    )
    assert np.array_equal(made.new.isna(), X.iloc[made.base].isna())
    for name, column in X.select_dtypes("number").items():
        assert made.new[name].dropna().between(column.min(), column.max()).all()


@given(odd_tables(), st.sampled_from(SAMPLERS + VARIANTS), st.booleans())
def test_any_table_gives_the_same_rows_under_other_labels(table, step, within):
    X, y = table
    step = with_parameters(step, within=["x0"] if within else None)

    def outcome(labels):
        return Run([step], X, labels).X.astype(str).to_csv()

    other_labels = np.array(list("zmta"))[y]
    try:
        expected = outcome(y)
    except bf.DataError as error:
        [reason] = [
            each for each in ("every row of class", "share a stratum") if each in error.cause
        ]
        with pytest.raises(bf.DataError, match=reason):
            outcome(other_labels)
        reject()  # a refusal compares no rows, so it does not count as an example
    assert outcome(other_labels) == expected
