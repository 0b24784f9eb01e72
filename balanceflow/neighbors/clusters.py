"""k-means that gives the same clusters on every machine."""

from __future__ import annotations

import numpy as np

from balanceflow import progress
from balanceflow.neighbors.points import Points, ordered_sum, squared
from balanceflow.neighbors.scan import Scan
from balanceflow.neighbors.seeding import seed_rows
from balanceflow.neighbors.workers import spans
from balanceflow.threads import one_native_thread

# Lloyd's steps stop when one gains less than this share of the total squared distance.
_TOLERANCE = 3e-4
_SAMPLE_A_CLUSTER = 1000


@one_native_thread()
@np.errstate(over="ignore", invalid="ignore", under="ignore")
def kmeans(
    points: Points, clusters: int, rng: np.random.Generator, max_iter: int = 300
) -> tuple[np.ndarray, Points]:
    """Each row's cluster, and the centres. No cluster is empty, so there are no more than rows."""
    clusters = min(clusters, len(points))
    if clusters == len(points):
        return np.arange(clusters), points
    scan = Scan(points)
    with progress.task("Choosing centres", clusters) as advance, progress.shown_on(None):
        seeds = seed_rows(scan, clusters, rng, advance)
    centres = points.take(seeds)
    with progress.task("Clustering") as advance, progress.shown_on(None):
        if len(points) <= 3 * _SAMPLE_A_CLUSTER * clusters:
            return _lloyd(scan, centres, max_iter, _TOLERANCE, advance)
        # Centres travel nearly all their way as well on a sample. The seeds stand for outliers.
        drawn = rng.choice(len(points), _SAMPLE_A_CLUSTER * clusters, replace=False)
        sample = Scan(points.take(np.union1d(drawn, seeds)))
        centres = _lloyd(sample, centres, max_iter, _TOLERANCE, advance)[1]
        return _lloyd(scan, centres, max_iter, 10 * _TOLERANCE, advance)


def _lloyd(
    scan: Scan, centres: Points, max_iter: int, tolerance: float, advance: progress.Advance
) -> tuple[np.ndarray, Points]:
    points, rows = scan.points, np.arange(len(scan.points))
    cost = np.full(len(points), np.inf)
    for step in range(max_iter):
        found, costs = scan.nearest(rows, centres, 1, cost)
        before = ordered_sum(cost if step else costs[:, 0])
        assignment = _fill_empty(found[:, 0], costs[:, 0], len(centres))
        centres = _centres(points, assignment, len(centres))
        cost = squared(points, rows, centres, assignment)
        advance(1)
        if ordered_sum(cost) >= before * (1 - tolerance):
            break
    return assignment, centres


def _fill_empty(assignment: np.ndarray, cost: np.ndarray, clusters: int) -> np.ndarray:
    """Give each empty cluster one of the worst-served rows that another can spare."""
    empty = np.flatnonzero(np.bincount(assignment, minlength=clusters) == 0)
    if not len(empty):
        return assignment
    best_first = np.argsort(cost, kind="stable")
    anchors = np.unique(assignment[best_first], return_index=True)[1]
    assignment = assignment.copy()
    assignment[np.delete(best_first, anchors)[-len(empty) :]] = empty
    return assignment


def _centres(points: Points, assignment: np.ndarray, clusters: int) -> Points:
    sizes = np.bincount(assignment, minlength=clusters)
    member = np.empty(clusters, np.int64)
    member[assignment] = np.arange(len(points))
    # Averaging gaps from a member keeps constant columns and large offsets exact.
    anchors = points.numbers[member]
    sums, width = np.zeros(anchors.size), anchors.shape[1]
    for piece in spans(len(points), 2**15 // max(1, width)):
        gaps = points.numbers[piece] - anchors.take(assignment[piece], 0)
        cells = assignment[piece, None] * width + np.arange(width)
        np.add.at(sums, cells.ravel(), gaps.ravel())
    numbers = anchors + sums.reshape(anchors.shape) / sizes[:, None]
    for column, centre in zip(points.numbers.T, numbers.T, strict=True):
        if (overflowed := ~np.isfinite(centre)).any():
            centre[overflowed] = np.bincount(assignment, column / sizes[assignment])[overflowed]
    codes = np.empty((clusters, points.codes.shape[1]), np.int32)
    for column, centre in zip(points.codes.T, codes.T, strict=True):
        low = int(column.min())
        levels = int(column.max()) - low + 1
        pairs, counts = np.unique(assignment * levels + (column - low), return_counts=True)
        ranked = pairs[np.lexsort((-counts, pairs // levels))]
        centre[:] = ranked[np.searchsorted(ranked // levels, np.arange(clusters))] % levels + low
    return Points(numbers, points.scale, codes, points.unit)
