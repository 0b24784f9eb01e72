"""The rows that k-means starts from, by greedy k-means++ (Arthur and Vassilvitskii 2007).

A row's cost is its squared distance to the nearest seed so far.
"""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from balanceflow import progress
from balanceflow.neighbors.points import ordered_sum
from balanceflow.neighbors.scan import Scan

LEAST_SAMPLE = 4096
# A sample speaks for all the rows while it has this many a seed, and this share of its first cost.
_ROWS_A_SEED = 24
_STALE = 0.5


def seed_rows(
    scan: Scan, clusters: int, rng: np.random.Generator, advance: progress.Advance
) -> np.ndarray:
    points, everyone = scan.points, np.arange(len(scan.points))
    trials = 2 + clusters.bit_length() * 2 // 3
    seeds = new = rng.integers(len(points), size=1)
    cost = np.full(len(points), np.inf)
    while len(seeds) < clusters:
        cost = np.minimum(cost, scan.nearest(everyone, points.take(new), 1, cost)[1][:, 0])
        if not 0 < ordered_sum(cost) < np.inf:
            return np.append(seeds, rng.integers(len(points), size=clusters - len(seeds)))
        size = max(LEAST_SAMPLE, 2 * _ROWS_A_SEED * len(seeds))
        is_sampled = len(points) > 2 * size
        most = min(clusters, size // _ROWS_A_SEED) if is_sampled else clusters
        rows, weights = _sample(cost, size, rng) if is_sampled else (everyone, np.ones(len(cost)))
        left, chosen = cost[rows], list(seeds)
        stale = ordered_sum(left * weights) * _STALE if is_sampled else 0
        while len(chosen) < most:
            # One search serves many seeds, but so few that the costs they were drawn by are recent.
            wanted = min(most - len(chosen), 1 + len(chosen) // 8)
            draws = _drawn(left * weights, rng.random((wanted, trials)))
            best = _best_of_each(scan, rows, left, weights, draws)
            chosen += best
            advance(len(best))
            if ordered_sum(left * weights) <= stale:
                break
        seeds, new = np.array(chosen), np.array(chosen[len(seeds) :])
    return seeds


def _sample(cost: np.ndarray, size: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Some rows, and how many each stands for. Half go by cost, so that no outlier is missed.

    This is the lightweight coreset of Bachem, Lucic and Krause 2018.
    """
    chance = (cost / ordered_sum(cost) + 1 / len(cost)) / 2
    rows, times = np.unique(_drawn(chance, rng.random(size)), return_counts=True)
    return rows, times / (size * chance[rows])


def _drawn(chance: np.ndarray, uniform: np.ndarray) -> np.ndarray:
    running = np.cumsum(chance)
    return np.minimum(np.searchsorted(running, uniform * running[-1], "right"), len(chance) - 1)


def _best_of_each(
    scan: Scan, rows: np.ndarray, cost: np.ndarray, weights: np.ndarray, draws: np.ndarray
) -> list[int]:
    """From each line of `draws`, places in `rows`, the row that saves most. It lowers `cost`."""
    drawn, slots = np.unique(draws, return_inverse=True)
    # A row is seldom nearer to more than a few of the drawn rows than to its seed.
    k = draws.shape[1] if len(draws) == 1 else 4
    found, costs = scan.nearest(rows, scan.points.take(rows[drawn]), k, cost)
    cells = np.flatnonzero(found.ravel() >= 0)
    cells = np.sort(found.ravel()[cells] * found.size + cells) % found.size
    ends = np.searchsorted(found.ravel()[cells], np.arange(len(drawn) + 1)).tolist()
    served, offered = cells // k, costs.ravel()[cells]
    offers = [(served[start:stop], offered[start:stop]) for start, stop in pairwise(ends)]
    seeds: list[int] = []
    for line in slots.reshape(draws.shape):
        tried = [offers[slot] for slot in line]
        gains = [ordered_sum(np.maximum(cost[at] - offer, 0) * weights[at]) for at, offer in tried]
        best = gains.index(max(gains))
        # Without a gain, the seeds just chosen have covered these draws.
        if max(gains) > 0 or not seeds:
            at, offer = tried[best]
            cost[at] = np.minimum(cost[at], offer)
            seeds.append(int(rows[drawn[line[best]]]))
    return seeds
