"""Exact neighbour searches on arrays.

`points.squared` is the one distance. Ties go to the earlier row, and a row is never its own
neighbour. Importing this package loads nothing heavier than NumPy.
"""

from balanceflow.neighbors.clusters import kmeans
from balanceflow.neighbors.condensing import condense
from balanceflow.neighbors.local import LocalSearch
from balanceflow.neighbors.points import Points, unit_for, unit_length
from balanceflow.neighbors.query import Candidates
from balanceflow.neighbors.search import Search

__all__ = [
    "Candidates",
    "LocalSearch",
    "Points",
    "Search",
    "condense",
    "kmeans",
    "unit_for",
    "unit_length",
]
