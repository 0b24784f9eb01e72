"""What new rows hold, and what real rows keep, for every kind of column."""

import datetime
import tracemalloc
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pandas.testing import assert_frame_equal
from sampling_support import BLENDERS, CLEANERS, SAMPLERS, UNDER, VARIANTS, Run, clouds
from support import TEXT

import balanceflow as bf

VOTE = {"smote": {"categories": "vote"}}
SMOOTHED = {"random_over": {"shrinkage": 1}}
BORDERLINE_2 = {"borderline_smote": {"variant": 2}}
MAKERS = [*BLENDERS, SMOOTHED, BORDERLINE_2, VOTE]


def table(*sizes, **columns):
    """Two floats, and more columns, each made from the labels and a generator."""
    X, y = clouds(*sizes, columns=2)
    rng = np.random.default_rng(1)
    made = {name: make(y, rng) for name, make in columns.items()}
    return pd.DataFrame(X, columns=["a", "b"]).assign(**made), y


def two_parents(first, second, others, dtype):
    """A minority of two rows beside 1,002 others, so that `smote` makes 1,000."""
    cells = [first, second, *(others[n % len(others)] for n in range(1002))]
    return pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}), np.repeat([1, 0], [2, 1002])


@pytest.mark.parametrize("dtype", ["int64", "int8", "Int64", "int32[pyarrow]"])
@pytest.mark.parametrize("sign", [1, -1])
def test_whole_numbers_are_rounded_to_the_nearest(run, dtype, sign):
    X, y = two_parents(sign, 2 * sign, [-9, 5, 7], dtype)
    new = run(["smote"], X, y).new["x"]
    assert set(new) == {sign, 2 * sign}
    assert new.mean() == pytest.approx(1.5 * sign, abs=0.06)


@pytest.mark.parametrize(
    ("dtype", "low", "high", "others"),
    [
        ("uint8", 10, 20, [0, 255, 7]),
        ("UInt8", 250, 255, [0, 1, None]),
        ("int8", -128, 127, [0, 1]),
        ("uint64", 2**64 - 11, 2**64 - 1, [2**64 - 50, 2**64 - 40]),
        ("uint64", 0, 2**64 - 1, [5, 6]),
        ("int64", -(2**63), 2**63 - 1, [5, 6]),
        ("Int64", 2**62 + 1, 2**62 + 11, [2**62 - 3, None]),
        ("uint64[pyarrow]", 2**63 + 1, 2**63 + 11, [2**63 - 3, None]),
        (object, 10**30 + 1, 10**30 + 11, [10**30, None]),
        ("float16", 1.5, 2.5, [0, 9]),
        ("float32", np.float32(0.1), np.float32(0.2), [0, 9]),
        ("Float32", 0.25, 0.5, [0, None]),
        ("double[pyarrow]", 0.1, 0.2, [0, None]),
        ("float64", 1e-300, 2e-300, [0, 9e-300]),
        ("float64", 1e307, 1.7e308, [0, np.inf]),
        ("Sparse[float64]", 1.5, 2.5, [np.nan, 9]),
        ("Sparse[int64]", 10, 20, [0, 0, 9]),
        (object, Decimal("1.05"), Decimal("1.15"), [Decimal("0.5"), None]),
        (pd.ArrowDtype(pa.decimal128(6, 2)), Decimal("1.05"), Decimal("1.15"), [Decimal(0), None]),
        (pd.ArrowDtype(pa.decimal128(6, 0)), Decimal(10), Decimal(20), [Decimal(0), None]),
    ],
    ids=str,
)
def test_new_numbers_lie_between_their_parents_in_their_own_type(dtype, low, high, others):
    X, y = two_parents(low, high, others, dtype)
    assert set(Run(["smote"], X, y).new["x"].tolist()) <= set(X["x"].dropna().tolist())
    run = Run(["smote"], X, y, values="exact")
    new = run.new["x"].tolist()
    assert run.X["x"].dtype == X["x"].dtype
    assert low <= min(new) < max(new) <= high
    assert len(set(new)) >= 6
    assert {type(each) for each in new} == {type(X["x"].tolist()[0])}
    if isinstance(low, Decimal):
        assert {each.as_tuple().exponent for each in new} == {low.as_tuple().exponent}
    assert_frame_equal(run.X[: len(X)], X, check_exact=True)


def test_a_whole_number_column_declared_number_is_rounded_and_not_cut():
    X, y = two_parents(1, 2, [-9, 5, 7], "int64")
    assert Run(["smote"], X, y, types={"x": "number"}).new["x"].mean() == pytest.approx(
        1.5, abs=0.06
    )


def test_whole_numbers_that_a_gap_made_floats_stay_whole():
    X, y = two_parents(1, 9, [0, np.nan], "float64")
    assert set(Run(["smote"], X, y, values="exact").new["x"]) == set(range(1, 10))


def share(y, rng, of):
    """True in exactly this share of each class."""
    marks = np.zeros(len(y), bool)
    for label in np.unique(y):
        rows = rng.permutation(np.flatnonzero(y == label))
        marks[rows[: round(of * len(rows))]] = True
    return marks


@pytest.mark.parametrize("dtype", ["int64", "float32", "bool", "boolean", "category"])
def test_a_flag_keeps_its_share(run, dtype):
    X, y = table(600, 100, flag=lambda y, rng: share(y, rng, 0.48).astype(int))
    new = run(["smote"], X.astype({"flag": dtype}), y).new["flag"].astype(float)
    assert set(new) == {0, 1}
    assert new.mean() == pytest.approx(0.48, abs=0.01)


@pytest.mark.parametrize("dtype", [bool, int, float, "category", str])
@pytest.mark.parametrize("with_numbers", [True, False])
def test_one_hot_rows_have_exactly_one_level(dtype, with_numbers):
    X, y = table(90, 30)
    rng = np.random.default_rng(0)
    groups = [pd.get_dummies(rng.integers(n, size=120), prefix=n, dtype=int) for n in (4, 7)]
    hot = pd.concat(groups, axis=1).astype(dtype)
    X = pd.concat([X, hot], axis=1) if with_numbers else hot
    for step in ["smote", VOTE, SMOOTHED, BORDERLINE_2, "cluster_centroids"]:
        made = Run([step], X, y).X
        for group in groups:
            assert (made[group.columns].astype(float).sum(axis=1) == 1).all(), step


@pytest.mark.parametrize("step", ["smote", VOTE], ids=str)
def test_encoded_rows_have_exactly_one_level(project, step):
    rng = np.random.default_rng(0)
    levels = {name: rng.choice(list("abcdefghij"), 200) for name in ("p", "q")}
    train = project.run(pd.DataFrame(levels).assign(y=[0] * 170 + [1] * 30), ["encode", step]).train
    for name in levels:
        assert (train.filter(regex=f"^{name}").sum(axis=1) == 1).all()


@pytest.mark.parametrize("dtype", ["bool", "boolean", "bool[pyarrow]"])
def test_a_table_of_booleans_runs_and_keeps_its_types(run, dtype):
    X, y = clouds(60, 20, columns=4)
    made = run(["smote", "tomek"], pd.DataFrame(X > 0.5).astype(dtype), y)
    assert len(made.new)
    assert {each.kind for each in made.X.dtypes} == {"b"}


def awkward():
    def cycled(values, dtype=None):
        return lambda y, rng: pd.Series(
            [values[n] for n in rng.integers(len(values), size=len(y))], dtype=dtype
        )

    day = datetime.date(2024, 2, 29)
    return table(
        70,
        25,
        order_id=lambda y, rng: 9_000_000_000_000_000_001 + 3 * rng.permutation(len(y)),
        long=lambda y, rng: np.uint64(2**64 - 1) - rng.integers(40, size=len(y)).astype(np.uint64),
        nullable=cycled([1, 2, 9, None], "Int64"),
        narrow=cycled([0.1, 0.7, 2.3, np.nan], "float32"),
        arrow=cycled([1.5, 2.5, 9.25, None], "double[pyarrow]"),
        money=cycled([Decimal("0.10"), Decimal("19.99"), Decimal("5.00"), None], object),
        text=cycled(["red", "Red ", "", None], TEXT),
        objects=cycled(["a", 1, 2.5, None], object),
        ordered=cycled(["S", "M", None], pd.CategoricalDtype(["S", "M", "L"], ordered=True)),
        coded=cycled([10, 20, 30], "category"),
        binned=lambda y, rng: pd.cut(rng.random(len(y)), 3),
        maybe=cycled([True, False, None], "boolean"),
        zoned=cycled([pd.Timestamp("2024-03-31 03:00:00.000000001", tz="Europe/Oslo"), pd.NaT]),
        day=cycled([day, None], "date32[pyarrow]"),
        plain_day=cycled([day, None], object),
        wait=cycled([pd.Timedelta(1, "h"), pd.NaT]),
        month=cycled([pd.Period("2024-01"), pd.Period("2024-02")]),
        raw=cycled([b"\xff", b"a"], object),
        tags=cycled([["a"], []], object),
        wave=cycled([1j, 2 + 1j, 3]),
        empty=cycled([None], object),
    )


@pytest.mark.parametrize("step", SAMPLERS + VARIANTS, ids=str)
def test_real_rows_come_out_as_they_went_in(step):
    X, y = awkward()
    X["a"] += 9 * y  # so that no cleaner empties a class
    run = Run([step], X, y)
    assert run.X.dtypes.equals(X.dtypes)
    real = run.X[~run.is_new].set_axis(run.kept)
    assert_frame_equal(real, X.iloc[run.kept], check_exact=True)
    assert (np.diff(run.kept) > 0).all()
    carried = ["order_id", "zoned", "day", "plain_day", "wait", "month", "tags", "wave"]
    assert_frame_equal(run.new[carried].set_axis(run.base), X[carried].iloc[run.base])


@pytest.mark.parametrize("step", ["smote", "cluster_centroids", "random_under", "enn"])
def test_long_ids_survive_a_csv_file(project, step):
    X, y = table(70, 25, ref=lambda y, rng: 9_000_000_000_000_000_001 + 3 * rng.permutation(len(y)))
    result = project.run(X.assign(y=y).to_csv(index=False), [step, {"export": "out.csv"}])
    real = result.provenance.query("part == 'train' and made_by == 'load'")
    written = pd.read_csv(project.folder / "out.csv", dtype=str)["ref"]
    assert written[real["position"]].tolist() == X["ref"][real["row"]].astype(str).tolist()


@pytest.mark.parametrize("step", ["smote", VOTE, SMOOTHED], ids=str)
def test_gaps_keep_their_share(run, step):
    X, y = table(
        600,
        100,
        count=lambda y, rng: pd.array(rng.integers(50, size=len(y)), "Int64"),
        level=lambda y, rng: rng.choice(list("pqr"), len(y)),
    )
    rng = np.random.default_rng(2)
    for name in ("a", "count", "level"):
        X[name] = X[name].mask(share(y, rng, 0.07))
    new = run([step], X, y).new
    assert new[["a", "count", "level"]].isna().mean().tolist() == pytest.approx(
        [0.07] * 3, abs=0.005
    )


@pytest.mark.parametrize("dtype", [TEXT, "category", object])
def test_a_level_that_never_wins_a_vote_keeps_its_share(run, dtype):
    X, y = table(600, 100, level=lambda y, rng: np.where(share(y, rng, 0.2), "rare", "usual"))
    new = run(["smote"], X.astype({"level": dtype}), y).new
    assert (new["level"] == "rare").mean() == pytest.approx(0.2, abs=0.01)


@pytest.mark.parametrize("step", [*MAKERS, "cluster_centroids"], ids=str)
@pytest.mark.parametrize("columns", [["a", "b"], []])
def test_only_pairs_of_country_and_city_that_exist(step, columns):
    X, y = table(150, 50, city=lambda y, rng: rng.integers(24, size=len(y)))
    X = X[columns].assign(country=(X["city"] % 3).astype(str), city=X["city"].astype(str))
    made = Run([step], X, y).X
    assert (made["city"].astype(int) % 3 == made["country"].astype(int)).all()


@pytest.mark.parametrize("step", [*MAKERS, "cluster_centroids"], ids=str)
def test_a_constant_stays_exact(step):
    X, y = table(
        150,
        40,
        everywhere=lambda y, rng: 19.99,
        narrow=lambda y, rng: np.full(len(y), 19.99, np.float32),
        in_class=lambda y, rng: np.where(
            y == (step != "cluster_centroids"), 19.99, 30 * rng.random(len(y))
        ),
    )
    new = Run([step], X, y).new
    assert set(new["everywhere"]) == {19.99}
    assert set(new["narrow"]) == {float(np.float32(19.99))}
    assert set(new["in_class"]) == {19.99} or step == BORDERLINE_2


@pytest.mark.parametrize(
    "step", [{"random_over": {"shrinkage": 3}}, {"svm_smote": {"out_step": 5}}], ids=str
)
def test_new_values_stay_in_the_observed_range(run, step):
    X, y = table(
        300,
        40,
        amount=lambda y, rng: rng.lognormal(size=len(y)),
        visits=lambda y, rng: rng.poisson(2, len(y)).astype(np.uint8),
    )
    new = run([step], X, y).new
    assert (new.min() >= X.min()).all()
    assert (new.max() <= X.max()).all()
    assert new["amount"].nunique() > 100


@pytest.mark.parametrize("dtype", ["int64", "uint8", "Int16"])
def test_borderline_2_runs_on_whole_numbers(run, dtype):
    X, y = clouds(100, 30)
    made = run([BORDERLINE_2], pd.DataFrame((10 * X + 50).round()).astype(dtype), y)
    assert made.counts == {0: 100, 1: 100}
    assert {each.kind for each in made.X.dtypes} <= {"i", "u"}


def test_a_text_column_with_a_level_for_each_row_is_carried(run):
    X, y = table(100, 30, note=lambda y, rng: [f"text {n}" for n in range(len(y))])
    made, without = run(["smote", "enn"], X, y), run(["smote", "enn"], X[["a", "b"]], y)
    assert "note (looks like an identifier)" in made.notes
    assert_frame_equal(made.X[["a", "b"]], without.X)


@pytest.mark.parametrize(
    "step", ["smote", VOTE, "svm_smote", "kmeans_smote", "enn", *UNDER[1:]], ids=str
)
def test_a_declared_level_for_each_row_takes_no_square_of_memory(step):
    X, y = table(2900, 100, note=lambda y, rng: [f"text {n}" for n in range(len(y))])
    X["a"] += 6 * y
    sampler = bf.Resampler([step], types={"note": "category"})
    sampler.fit_resample(X[:200], y[:200])  # imports and compilation are not the table's memory
    tracemalloc.start()
    try:
        sampler.fit_resample(X, y)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 3000**2 * 8 / 4
    assert not any("Carried" in note for note in sampler.notes_)


@pytest.mark.parametrize("power", [-900, 900])
def test_noise_grows_with_the_size_of_the_numbers(power):
    X, y = clouds(60, 25)
    usual, found = (Run([SMOOTHED], X * 2.0**each, y, distance="raw").X for each in (0, power))
    assert np.array_equal(found, usual * 2.0**power)


@pytest.mark.parametrize("step", [*BLENDERS, *UNDER, *CLEANERS], ids=str)
def test_the_size_of_the_numbers_changes_no_choice(step):
    X, y = clouds(60, 25, apart=2)
    usual = Run([step], X, y).sources
    for power in (-900, 900):
        assert np.array_equal(Run([step], X * 2.0**power, y).sources, usual)
        assert len(Run([step], X * 2.0**power, y, distance="raw").counts) == 2
