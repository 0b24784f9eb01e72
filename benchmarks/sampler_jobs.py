"""What `samplers.py` measures, and the speed-up that each job should reach."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

REFERENCE_ROWS = 130_000
# A goal holds only in a run where imbalanced-learn needs more seconds than this.
QUICK = 0.2


@dataclass(frozen=True)
class Job:
    group: str
    steps: list
    # The name of imbalanced-learn's class. None where it would need hours.
    peer: str | None
    goal: float | None = None
    # What must agree: the very rows; class sizes, within 2%, where random draws differ; how many
    # rows a cleaner removed after SMOTE; or the k-means inertia. None where ties, chance or a
    # deliberate difference decide the sizes.
    check: Literal["rows", "sizes", "removed", "inertia"] | None = "sizes"
    table: str = "reference"
    rows: int = REFERENCE_ROWS
    peer_options: dict = field(default_factory=dict)
    whole_command: bool = False

    @property
    def title(self) -> str:
        steps = ", ".join(f"`{_as_written(step)}`" for step in self.steps)
        return f"{steps}: the whole command, CSV to CSV" if self.whole_command else steps


def _as_written(step: str | dict) -> str:
    return step if isinstance(step, str) else str(step)[1:-1].replace("'", "")


def _near_miss(group: str, variant: int, goal: float) -> Job:
    steps = [{"near_miss": {"variant": variant}}]
    return Job(group, steps, "NearMiss", goal, "rows", peer_options={"version": variant})


def _shape(table: str, beside_peer: int, check: Literal["rows"] | None) -> list[Job]:
    return [
        Job("shapes", ["enn"], "EditedNearestNeighbours", None, check, table, beside_peer),
        Job("shapes", ["enn"], None, table=table),
        Job("shapes", ["smote", "tomek"], None, table=table),
    ]


SMOTE_TOMEK, SMOTE_ENN = ["smote", "tomek"], ["smote", "enn"]

JOBS = [
    Job("main", SMOTE_TOMEK, "SMOTETomek", 50, "removed"),
    Job("main", SMOTE_ENN, "SMOTEENN", 15, "removed"),
    Job("main", ["tomek"], "TomekLinks", 25, "rows"),
    Job("main", ["enn"], "EditedNearestNeighbours", 25, "rows"),
    Job("main", ["neighborhood_cleaning"], "NeighbourhoodCleaningRule", 25, None),
    Job("main", ["one_sided_selection"], "OneSidedSelection", 25, None),
    Job("main", ["all_knn"], "AllKNN", 40, "rows"),
    Job("main", ["repeated_enn"], "RepeatedEditedNearestNeighbours", 40, "rows"),
    Job("main", ["condensed_nn"], "CondensedNearestNeighbour", 100, None, "2% rare", 10_000),
    # imbalanced-learn's own condensing does not finish at this size, so its Tomek links stand in.
    Job("main", ["condensed_nn"], "TomekLinks", 1, None),
    _near_miss("main", 2, 10),
    Job("main", ["cluster_centroids"], "ClusterCentroids", 5, "inertia"),
    Job("main", SMOTE_TOMEK, "SMOTETomek", 20, "removed", whole_command=True),
    Job("real", SMOTE_ENN, "SMOTEENN", 10, "removed", "shuttle"),
    Job("real", SMOTE_ENN, "SMOTEENN", 10, "removed", "bank_marketing"),
    Job("real", SMOTE_ENN, "SMOTEENN", 2, "removed", "skin"),
    Job("others", ["random_over"], "RandomOverSampler", 1.5),
    Job("others", ["random_under"], "RandomUnderSampler", 1.5),
    Job("others", ["smote"], "SMOTE", 1.5),
    Job("others", ["borderline_smote"], "BorderlineSMOTE", 1.5),
    Job("others", ["adasyn"], "ADASYN", 1.5),
    # No cluster here is half rare rows, which imbalanced-learn refuses unless told otherwise.
    Job(
        "others",
        [{"kmeans_smote": {"threshold": 0.01}}],
        "KMeansSMOTE",
        1.5,
        peer_options={"cluster_balance_threshold": 0.01},
    ),
    _near_miss("others", 1, 1.5),
    _near_miss("others", 3, 1.5),
    Job("others", ["svm_smote"], "SVMSMOTE", 1, None),
    Job("others", ["instance_hardness"], "InstanceHardnessThreshold", 1, None),
    *_shape("200 features", 30_000, "rows"),
    *_shape("4 features", REFERENCE_ROWS, "rows")[::2],
    *_shape("30% rare", 30_000, "rows"),
    *_shape("5,000 levels", 8_000, "rows"),
    *_shape("categories only", 30_000, None),
    *_shape("3 large categories", 8_000, None),
    *_shape("90% duplicates", 30_000, None),
    Job("shapes", ["smote"], "SMOTE", table="200 features"),
    Job("shapes", ["smote"], "SMOTE", table="sparse, 3,000 features", rows=8_000),
    Job("large", ["enn"], None, rows=1_300_000),
    Job("large", SMOTE_TOMEK, None, rows=1_300_000),
]
