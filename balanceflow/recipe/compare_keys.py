"""The settings under a recipe's `compare` key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from balanceflow.registry.parameters import Schema

if TYPE_CHECKING:
    from balanceflow.recipe.plan import PlannedStep

MODELS = ("logistic", "boosting", "forest", "tree", "knn")
METRICS = (
    "average_precision",
    "roc_auc",
    "f1",
    "g_mean",
    "mcc",
    "balanced_accuracy",
    "recall",
    "precision",
    "brier",
)
RESERVED_CANDIDATES = ("none", "class_weight", "threshold", "recipe")


@dataclass(frozen=True)
class Comparison:
    """The recipe's `compare` key."""

    candidates: Mapping[str, tuple[PlannedStep, ...]] | None = None
    models: tuple[str, ...] = ("logistic", "boosting")
    metric: str = "average_precision"
    folds: int = 5
    repeats: int = 1
    positive: str | None = None


COMPARE: Schema = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "candidates": {"description": "Lists of samplers, by name, to try in the recipe's place."},
        "models": {
            "type": "array",
            "items": {"type": "string", "enum": list(MODELS)},
            "minItems": 1,
            "default": list(Comparison.models),
            "description": "The classifiers that judge each candidate.",
        },
        "metric": {
            "type": "string",
            "enum": list(METRICS),
            "default": Comparison.metric,
            "description": "The metric that ranks the candidates.",
        },
        "folds": {
            "type": "integer",
            "minimum": 2,
            "maximum": 1000,
            "default": Comparison.folds,
            "description": "How many folds to cut from the training rows.",
        },
        "repeats": {
            "type": "integer",
            "minimum": 1,
            "maximum": 1000,
            "default": Comparison.repeats,
            "description": "How many times to cut the folds anew.",
        },
        "positive": {
            "anyOf": [{"type": "string"}, {"type": "null"}],
            "description": "The label of the positive class; the rarest if not given.",
        },
    },
}
