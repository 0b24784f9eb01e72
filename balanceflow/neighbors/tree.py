"""A k-d tree that whole batches of queries descend together."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from balanceflow.neighbors.workers import checkpoint

Interval = tuple[float, float]


@dataclass(slots=True)
class Subtree:
    """Rows `start:stop` of the tree's order."""

    start: int
    stop: int
    # The interval that the rows fill on the parent's axis, and the variance that the parent split.
    span: Interval = (-math.inf, math.inf)
    spread: float = math.inf
    children: tuple[Subtree, ...] = ()
    axis: int = 0
    cut: float = 0.0
    # What earlier splits already say about this node's own axis.
    known: Interval | None = None


class Tree:
    """Splits at the mean of the widest axis, which keeps equal values together and peels off tails.

    Axes past `number_axes` hold codes, on which any difference costs `mismatch`.
    """

    def __init__(self, axes: np.ndarray, number_axes: int, mismatch: float, leaf: int) -> None:
        self._number_axes, self._mismatch = number_axes, mismatch
        self.order = np.arange(axes.shape[1])
        self.root = Subtree(0, len(self.order))
        stack: list[tuple[Subtree, dict[int, Interval], np.ndarray]] = [
            (self.root, {}, np.ones(len(axes) - number_axes))
        ]
        while stack and len(axes):
            node, known, worth = stack.pop()
            if node.stop - node.start <= leaf or not self._split(node, axes, worth):
                continue
            node.known = known.get(node.axis)
            if node.axis >= number_axes:
                # A code counts once however often it is split, so each split gains less.
                worth = worth.copy()
                worth[node.axis - number_axes] /= 2
            stack += [(child, known | {node.axis: child.span}, worth) for child in node.children]

    def _split(self, node: Subtree, axes: np.ndarray, worth: np.ndarray) -> bool:
        rows = self.order[node.start : node.stop]
        sample = axes.take(rows[:: max(1, len(rows) // 64)], 1)
        means = sample.sum(axis=1) / sample.shape[1]
        sample -= means[:, None]
        spreads = np.einsum("ij,ij->i", sample, sample) / sample.shape[1]
        if len(worth):
            codes = spreads[self._number_axes :]
            codes[:] = np.minimum(4 * codes, 1) * worth * self._mismatch
        axis = int(spreads.argmax())
        values = axes[axis].take(rows)
        below = values <= means[axis]
        left, right = below.nonzero()[0], (~below).nonzero()[0]
        if not len(left) or not len(right):
            return False
        rows[:] = rows.take(np.concatenate([left, right]))
        node.axis, node.cut, middle = axis, means[axis], node.start + len(left)
        low, high = values.take(left), values.take(right)
        node.children = (
            Subtree(node.start, middle, (low.min(), low.max()), spreads[axis]),
            Subtree(middle, node.stop, (high.min(), high.max()), spreads[axis]),
        )
        return True

    def homes(
        self, axes: np.ndarray, least: int, small: int
    ) -> Iterator[tuple[Subtree, np.ndarray]]:
        """Send each query down to one node of at least `least` rows, in the tree's order.

        Queries stop early at a node where they make no more than `small` pairs with its rows.
        """
        stack = [(self.root, np.arange(axes.shape[1]))]
        while stack:
            node, queries = stack.pop()
            if not node.children or len(queries) * (node.stop - node.start) <= small:
                yield node, queries
                continue
            below = axes[node.axis].take(queries) <= node.cut
            left, right = node.children
            if min(left.stop - left.start, right.stop - right.start) < least:
                larger = max(node.children, key=lambda child: child.stop - child.start)
                if larger.stop - larger.start < least:
                    yield node, queries
                else:
                    stack.append((larger, queries))
                continue
            for child, side in ((right, ~below), (left, below)):
                if len(going := queries.compress(side)):
                    stack.append((child, going))

    def within(
        self,
        axes: np.ndarray,
        queries: np.ndarray,
        room: np.ndarray,
        small: int,
    ) -> Iterator[tuple[Subtree, np.ndarray]]:
        """Nodes in order, each with the queries whose squared distance may be within `room`."""
        stack = [(self.root, queries, room)]
        while stack:
            checkpoint()
            node, queries, room = stack.pop()
            if not node.children or len(queries) * (node.stop - node.start) <= small:
                yield node, queries
                continue
            values = axes[node.axis].take(queries)
            if node.known:
                room = room + self._cost(values, node.known, node.axis)
            for child in reversed(node.children):
                left_over = room - self._cost(values, child.span, node.axis)
                if len(going := (left_over >= 0).nonzero()[0]):
                    stack.append((child, queries.take(going), left_over.take(going)))

    def _cost(self, values: np.ndarray, span: Interval, axis: int) -> np.ndarray:
        differences = np.maximum(values, span[0])
        np.minimum(differences, span[1], out=differences)
        differences -= values
        if axis >= self._number_axes:
            return (differences != 0) * self._mismatch
        differences *= differences
        return differences
