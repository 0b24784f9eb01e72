"""The keys of a recipe. Those without a type hold steps or keys, and have readers of their own."""

from __future__ import annotations

from balanceflow.recipe.plan import RECIPE_VERSION
from balanceflow.registry.parameters import Schema

RECIPE: Schema = {
    "type": "object",
    "required": ["version", "target", "steps"],
    "additionalProperties": False,
    "properties": {
        "version": {
            "type": "integer",
            "enum": [RECIPE_VERSION],
            "description": f"The version of the recipe language: `version: {RECIPE_VERSION}`.",
        },
        "target": {"type": "string", "description": "The column that holds the class labels."},
        "seed": {
            "type": "integer",
            "minimum": 0,
            "default": 0,
            "description": "Settles every random choice.",
        },
        "carry": {
            "anyOf": [{"type": "array", "items": {"type": "string"}}, {"type": "null"}],
            "description": "Columns that travel with their row and are never features.",
        },
        "weight": {
            "anyOf": [{"type": "string"}, {"type": "null"}],
            "description": "The column of sample weights, which is never a feature.",
        },
        "distance": {
            "type": "string",
            "enum": ["scaled", "raw", "cosine"],
            "default": "scaled",
            "description": "Numbers over their standard deviation, as they are, or by direction.",
        },
        "values": {
            "type": "string",
            "enum": ["realistic", "exact"],
            "default": "realistic",
            "description": "New values that could be real, or the papers' exact arithmetic.",
        },
        "rare": {
            "anyOf": [
                {"type": "string", "enum": ["auto"]},
                {"type": "object", "additionalProperties": {"type": "number"}},
                {"type": "null"},
            ],
            "description": "The rare values of a continuous target: `above`, `below` or `auto`.",
        },
        "steps": {"description": "The list of steps, starting with `- load: FILE`."},
        "compare": {"description": "Settings that only `balanceflow compare` reads."},
    },
}
