from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from neighbors import oracle
from sklearn.cluster import KMeans

from balanceflow.neighbors import kmeans


def plain(numbers):
    return oracle.in_their_unit(numbers, np.ones(numbers.shape[1]), np.empty((len(numbers), 0)))


@settings(max_examples=30)
@given(oracle.tables(most=120), st.sampled_from([1, 3, 11, 39, 500]))
def test_no_cluster_is_empty_and_each_centre_is_its_rows_middle(table, clusters):
    points, _, _ = table
    assignment, centres = kmeans(points, clusters, np.random.default_rng(0))
    assert set(assignment) == set(range(min(clusters, len(points)))) == set(range(len(centres)))
    for cluster in range(len(centres)):
        members = points.take(np.flatnonzero(assignment == cluster))
        off = np.abs(centres.numbers[cluster] - members.numbers.mean(axis=0))
        assert (off <= 1e-12 * np.abs(members.numbers).max(axis=0)).all()
        assert centres.codes[cluster].tolist() == [oracle.winner(c) for c in members.codes.T]


@settings(max_examples=8)
@given(oracle.tables(most=120), st.sampled_from([3, 11]))
def test_clusters_are_the_same_on_every_path(table, clusters):
    results = set()
    for path in oracle.PATHS:
        with oracle.path(path), patch("balanceflow.neighbors.clusters.LEAST_SAMPLE", 1):
            assignment, centres = kmeans(table[0], clusters, np.random.default_rng(0))
        results.add(assignment.tobytes() + centres.numbers.tobytes())
    assert len(results) == 1


@pytest.mark.parametrize(("rows", "clusters"), [(3000, 300), (10_000, 3), (10_000, 200)])
def test_inertia_is_within_two_percent_of_scikit_learn(rows, clusters):
    numbers = np.random.default_rng(0).normal(size=(rows, 8))
    assignment, centres = kmeans(plain(numbers), clusters, np.random.default_rng(0))
    inertia = ((numbers - centres.numbers[assignment]) ** 2).sum()
    assert inertia < 1.02 * KMeans(clusters, random_state=0).fit(numbers).inertia_


@pytest.mark.parametrize("sizes", [[1e6], [1e12, 1e8, 1e4]])
def test_far_outliers_get_clusters_although_centres_start_on_a_sample(sizes):
    numbers = np.random.default_rng(0).normal(size=(20_000, 2))
    outliers = 123 + np.arange(len(sizes))
    numbers[outliers, 0] = sizes
    assignment, _ = kmeans(plain(numbers), len(sizes) + 1, np.random.default_rng(0))
    assert (np.bincount(assignment)[assignment[outliers]] == 1).all()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("clusters", [1, 3])
def test_centres_stay_finite_when_gaps_overflow(clusters):
    numbers = np.random.default_rng(0).uniform(-1, 1, size=(50, 2)) * 1.7e308
    assignment, centres = kmeans(plain(numbers), clusters, np.random.default_rng(0))
    means = [(numbers[assignment == each] / 64).mean(axis=0) * 64 for each in range(clusters)]
    assert np.allclose(centres.numbers, means, rtol=1e-9)
