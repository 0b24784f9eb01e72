"""What `samplers.py` measures."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

REFERENCE_ROWS = 130_000
SMOTE_TOMEK, SMOTE_ENN = ["smote", "tomek"], ["smote", "enn"]


@dataclass(frozen=True)
class Job:
    group: str
    steps: list
    # The name of imbalanced-learn's class. None where it would need hours.
    peer: str | None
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


def _near_miss(group: str, variant: int) -> Job:
    steps = [{"near_miss": {"variant": variant}}]
    return Job(group, steps, "NearMiss", "rows", peer_options={"version": variant})


def _shape(table: str, beside_peer: int, check: Literal["rows"] | None) -> list[Job]:
    return [
        Job("shapes", ["enn"], "EditedNearestNeighbours", check, table, beside_peer),
        Job("shapes", ["enn"], None, table=table),
        Job("shapes", SMOTE_TOMEK, None, "removed", table),
    ]


JOBS = [
    # SMOTE leaves no Tomek link in the reference table, so the first jobs use one where it does.
    # Using base rows evenly leaves fewer links than the peer's draws with replacement, so the
    # counts differ by design. The links themselves are checked on the unsampled table.
    Job("main", SMOTE_TOMEK, "SMOTETomek", None, "30% rare"),
    Job("main", SMOTE_TOMEK, "SMOTETomek", None, "30% rare", whole_command=True),
    Job("main", ["tomek"], "TomekLinks", "rows", "30% rare"),
    Job("main", SMOTE_TOMEK, "SMOTETomek", "removed"),
    Job("main", SMOTE_ENN, "SMOTEENN", "removed"),
    Job("main", ["tomek"], "TomekLinks", "rows"),
    Job("main", ["enn"], "EditedNearestNeighbours", "rows"),
    Job("main", ["neighborhood_cleaning"], "NeighbourhoodCleaningRule", None),
    Job("main", ["one_sided_selection"], "OneSidedSelection", None),
    Job("main", ["all_knn"], "AllKNN", "rows"),
    Job("main", ["repeated_enn"], "RepeatedEditedNearestNeighbours", "rows"),
    Job("main", ["condensed_nn"], "CondensedNearestNeighbour", None, "2% rare", 10_000),
    # imbalanced-learn's own condensing does not finish at this size, so its Tomek links stand in.
    Job("main", ["condensed_nn"], "TomekLinks", None),
    _near_miss("main", 2),
    Job("main", ["cluster_centroids"], "ClusterCentroids", "inertia"),
    Job("main", SMOTE_TOMEK, "SMOTETomek", "removed", whole_command=True),
    Job("real", SMOTE_ENN, "SMOTEENN", "removed", "shuttle"),
    Job("real", SMOTE_ENN, "SMOTEENN", "removed", "bank_marketing"),
    Job("real", SMOTE_ENN, "SMOTEENN", "removed", "skin"),
    Job("others", ["random_over"], "RandomOverSampler"),
    Job("others", ["random_under"], "RandomUnderSampler"),
    Job("others", ["smote"], "SMOTE"),
    Job("others", ["borderline_smote"], "BorderlineSMOTE"),
    Job("others", ["adasyn"], "ADASYN"),
    # No cluster here is half rare rows, which imbalanced-learn refuses unless told otherwise.
    Job(
        "others",
        [{"kmeans_smote": {"threshold": 0.01}}],
        "KMeansSMOTE",
        peer_options={"cluster_balance_threshold": 0.01},
    ),
    _near_miss("others", 1),
    _near_miss("others", 3),
    Job("others", ["svm_smote"], "SVMSMOTE", None),
    Job("others", ["instance_hardness"], "InstanceHardnessThreshold", None),
    *_shape("200 features", 30_000, "rows"),
    *_shape("4 features", REFERENCE_ROWS, "rows")[::2],
    *_shape("30% rare", 30_000, "rows")[:2],
    *_shape("5,000 levels", 8_000, "rows"),
    *_shape("categories only", 30_000, None),
    *_shape("3 large categories", 8_000, None),
    *_shape("90% duplicates", 30_000, None),
    Job("shapes", ["smote"], "SMOTE", table="200 features"),
    Job("shapes", ["smote"], "SMOTE", table="sparse, 3,000 features", rows=8_000),
    Job("large", ["enn"], None, rows=1_300_000),
    Job("large", SMOTE_TOMEK, None, "removed", rows=1_300_000),
]
