"""The settings under a recipe's `compare` key."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from balanceflow.registry.parameters import Schema

if TYPE_CHECKING:
    from balanceflow.api.step import Step
    from balanceflow.recipe.plan import PlannedStep

DEFAULT_MODELS = ("logistic", "boosting")
METRICS = (
    *("average_precision", "roc_auc", "f1", "g_mean", "mcc", "balanced_accuracy"),
    *("recall", "precision", "brier", "f_beta", "log_loss"),
)
"""Those that every comparison has."""
METRICS_NEEDING = {"cost": "costs", "recall_at_budget": "budget", "precision_at_budget": "budget"}
"""The others, with the key that each needs. The first whose key is given is the default metric."""
RESERVED_CANDIDATES = ("none", "class_weight", "threshold", "recipe")


def rebalances(step: Step) -> bool:
    """Whether candidates differ in such steps, and the baselines go without them."""
    return step.is_sampler or step.kind == "weights"


@dataclass(frozen=True)
class Comparison:
    """The recipe's `compare` key."""

    candidates: Mapping[str, tuple[PlannedStep, ...]] | None = None
    models: tuple[PlannedStep, ...] = ()
    """Empty where the recipe names none."""
    metric: str = "average_precision"
    folds: int = 5
    repeats: int = 1
    positive: str | None = None
    costs: Mapping[str, float] | None = None
    budget: float | None = None
    beta: float = 2.0
    repeats_are_set: bool = False


COSTS: Schema = {
    "type": "object",
    "additionalProperties": False,
    "required": ["miss", "false_alarm"],
    "properties": {
        name: {"type": "number", "exclusiveMinimum": 0, "description": f"The cost of {what}."}
        for name, what in {"miss": "a missed rare row", "false_alarm": "a false alarm"}.items()
    },
}

COMPARE: Schema = {
    "type": "object",
    "additionalProperties": False,
    "properties": {
        "candidates": {"description": "Lists of samplers, by name, to try in the recipe's place."},
        "models": {
            "default": list(DEFAULT_MODELS),
            "description": "The classifiers that judge each candidate.",
        },
        "metric": {
            "type": "string",
            "enum": [*METRICS, *METRICS_NEEDING],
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
        "costs": COSTS | {"description": "What each kind of error costs."},
        "budget": {
            "type": "number",
            "exclusiveMinimum": 0,
            "description": "The share of the rows, or from 1 their count, that can be reviewed.",
        },
        "beta": {
            "type": "number",
            "exclusiveMinimum": 0,
            "maximum": 1000,
            "default": Comparison.beta,
            "description": "For `f_beta`: how many times more recall matters than precision.",
        },
    },
}
