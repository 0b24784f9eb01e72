import itertools

import numpy as np
import pytest
from sampling_support import SAMPLERS, VARIANTS, with_parameters

import balanceflow as bf
from balanceflow.registry import Registry
from balanceflow.testing import CHECKS, ConformanceError, check_sampler


@pytest.mark.parametrize("step", SAMPLERS + VARIANTS, ids=str)
def test_built_in_sampler_conforms(step):
    assert check_sampler(step) == {}


def test_no_sampler_is_left_out():
    built_in = {name for name, step in Registry().built_in.items() if step.is_sampler}
    tried = {name for step in SAMPLERS for name in with_parameters(step)}
    assert tried == built_in - {"smogn"}  # it is for a continuous target: see test_rare.py


def copies(data, rows_of=None):
    rows = {label: (rows_of or data.rows)(label) for label in data.quota}
    return bf.Resample(add=[bf.Copy(data.rng.choice(rows[x], n)) for x, n in data.quota.items()])


_calls = itertools.count()


def own_chance(data):
    data.rng = np.random.default_rng(next(_calls))
    return copies(data)


def always_balances(data):
    most = max(data.counts.values())
    data.quota = {label: most - n for label, n in data.counts.items()}
    return copies(data)


def edits_cells(data):
    cells = data._space._cells.frame()
    if "tags" in cells and "colour" not in cells:
        cells["tags"][0].append("seen")
    return copies(data)


def floats_only(data):
    if data.number_columns:
        data.frame(data.rows())[data.features].to_numpy(float)
    return copies(data)


def needs_a_number(data):
    return copies(data, lambda label: data.rows(label)[data.numbers(data.rows(label))[:, 0] < 99])


def skips_rows_with_gaps(data):
    return copies(data, lambda x: data.rows(x)[data.frame(data.rows(x)).notna().all(axis=1)])


def divides_by_distance(data):
    for label in data.quota if data.number_columns else ():
        1 / float(data.distances(data.rows(label), 1).max())
    return copies(data)


def squeezes(data):
    _, _ = data.frame(data.rows())[data.features].to_numpy().squeeze().shape
    return copies(data)


def assumes_five_neighbours(data):
    return copies(data, lambda label: data.neighbors(data.rows(label), 5)[:, 4])


def ascii_labels(data):
    data.note("".join(data.labels).encode("ascii").decode())
    return copies(data)


def sorts_labels(data):
    data.quota = dict(sorted(data.quota.items()))
    return copies(data)


def ignores_strata(data):
    return copies(data, data.whole.rows)


BROKEN = [
    (own_chance, {"determinism": "data.rng", "renamed_labels": "other rows"}),
    (always_balances, {"counts": "added 46 rows of class '1', not 17", "within": "added"}),
    (edits_cells, {"input_untouched": "input was changed"}),
    (floats_only, {"mixed_types": "could not convert"}),
    (needs_a_number, {"only_categories": "IndexError"}),
    (skips_rows_with_gaps, {"gaps": "ValueError"}),
    (divides_by_distance, {"duplicates": "ZeroDivisionError"}),
    (squeezes, {"one_feature": "ValueError"}),
    (assumes_five_neighbours, {"tiny_classes": "IndexError"}),
    (ascii_labels, {"text_labels": "UnicodeEncodeError"}),
    (sorts_labels, {"renamed_labels": "renaming the labels gave other rows"}),
    (ignores_strata, {"within": "outside the stratum"}),
]


@pytest.mark.parametrize(("function", "reasons"), BROKEN, ids=[f.__name__ for f, _ in BROKEN])
def test_a_broken_sampler_fails_just_its_own_checks(function, reasons):
    with pytest.raises(ConformanceError) as caught:
        check_sampler(bf.sampler("over")(function))
    assert caught.value.failures.keys() == reasons.keys()
    for name, reason in reasons.items():
        assert reason in caught.value.failures[name]
        assert f"\n  {name}: " in str(caught.value)


def test_a_sampler_for_two_classes_fails_on_three():
    @bf.sampler("over")
    def binary(data):
        data.quota = dict([*data.quota.items()][:1])
        return copies(data)

    failures = check_sampler(binary, excused=["three_classes", "renamed_labels"])
    assert "added 0 rows of class '2'" in failures["three_classes"]


def test_an_excused_check_is_reported_and_not_raised():
    @bf.sampler("cleaning", verbatim=True)
    def reverses(data):
        return bf.Resample(data.rows()[::-1])

    assert list(check_sampler(reverses, excused=["real_rows", "gaps"])) == ["real_rows"]


def test_every_check_is_shown_to_fail():
    shown = {name for _, reasons in BROKEN for name in reasons}
    assert shown | {"three_classes", "real_rows"} == set(CHECKS)


@pytest.mark.parametrize(
    ("sampler", "excused", "message"),
    [
        ("smote", ["gap"], "no check called 'gap'"),
        ("smoet", [], "Did you mean `smote`"),
        ("shuffle", [], "not a sampler"),
        (copies, [], "plain function"),
        ({"smote": {"counts": {"a": 9}}}, [], "Leave out `counts`"),
    ],
)
def test_misuse_is_explained(sampler, excused, message):
    with pytest.raises(bf.RecipeError, match=message):
        check_sampler(sampler, excused=excused)
