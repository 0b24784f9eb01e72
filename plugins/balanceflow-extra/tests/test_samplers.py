import numpy as np
import pytest

import balanceflow as bf
from balanceflow.testing import check_sampler


@pytest.mark.parametrize(
    "sampler",
    [
        "extra.geometric_smote",
        {"extra.geometric_smote": {"selection": "majority", "truncation": -0.5}},
        "extra.prowsyn",
    ],
    ids=str,
)
def test_conforms(sampler):
    check_sampler(sampler)


def moves(**parameters):
    """From (0, 0), whose friend is at (4, 0) and whose nearest enemy is at (0, 2)."""
    X = np.array([[0, 0], [4, 0], [0, 2], [-50, -50], [50, 50.0]])
    step = {"extra.geometric_smote": {"k": 1, "counts": {1: 8002}, **parameters}}
    sampler = bf.Resampler([step], distance="raw", values="exact")
    made, _ = sampler.fit_resample(X, [1, 1, 0, 0, 0])
    return made[5:][sampler.sample_indices_[5:] == 0]


@pytest.mark.parametrize(
    ("selection", "radius"), [("minority", 4), ("majority", 2), ("combined", 2)]
)
def test_geometric_smote_fills_the_ball_evenly(selection, radius):
    made = moves(selection=selection, truncation=0)
    reach = np.linalg.norm(made, axis=1) / radius
    assert 0.99 < reach.max() <= 1
    assert (reach < 0.5).mean() == pytest.approx(0.25, abs=0.03)
    assert made.mean(axis=0) == pytest.approx([0, 0], abs=0.1)


@pytest.mark.parametrize(("truncation", "ends"), [(1, (0, 4)), (0.5, (-2, 4)), (-1, (-4, 0))])
def test_truncation_cuts_the_ball_across_its_axis(truncation, ends):
    along = moves(selection="minority", truncation=truncation)[:, 0]
    assert (along.min(), along.max()) == pytest.approx(ends, abs=0.15)


@pytest.mark.parametrize(("deformation", "width"), [(0.75, 1), (1, 0)])
def test_deformation_flattens_the_ball_towards_its_axis(deformation, width):
    across = moves(selection="minority", deformation=deformation)[:, 1]
    assert np.abs(across).max() == pytest.approx(width, abs=0.05)


def test_prowsyn_weighs_levels_and_blends_inside_them():
    # The other class lies to the left, so with k = 2 the levels are rows 0-1, 2-3 and the rest.
    X = np.array([1, 2, 3, 4, 5, 6, 7, -1, -2.0])[:, None]
    sampler = bf.Resampler([{"extra.prowsyn": {"k": 2, "levels": 3, "counts": {1: 1007}}}])
    sampler.fit_resample(X, [1] * 7 + [0] * 2)
    made = sampler.provenance_[9:]
    base, other = made["base"].to_numpy(int), made["other"].to_numpy(int)
    level = np.array([0, 0, 1, 1, 2, 2, 2])
    weight = np.exp(-level)
    assert np.bincount(base) == pytest.approx(1000 * weight / weight.sum(), abs=1)
    assert (level[base] == level[other]).all()
    assert (base != other).all()
    assert set(other[base == 4]) == {5, 6}
