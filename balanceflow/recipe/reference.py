"""What there is to say about each step, taken from its signature and docstring."""

from __future__ import annotations

import re
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass

from balanceflow.api.step import Step
from balanceflow.recipe.wording import as_yaml, describe
from balanceflow.registry.parameters import declared

KINDS = {
    "source": "Sources",
    "rows": "Rows",
    "columns": "Columns",
    "split": "Splitting",
    "learned": "Fitted to the training rows",
    "over": "Over-samplers",
    "under": "Under-samplers",
    "cleaning": "Cleaners",
    "weights": "Weights",
    "sink": "Outputs",
}


@dataclass(frozen=True)
class ParameterHelp:
    name: str
    takes: str
    required: bool
    default: str
    """As a recipe would write it; empty where there is none."""
    description: str


@dataclass(frozen=True)
class StepHelp:
    name: str
    kind: str
    summary: str
    paragraphs: list[str]
    main: str | None
    parameters: list[ParameterHelp]
    example: str
    """An item of a YAML list, or empty."""


def help_for(name: str, step: Step) -> StepHelp:
    # Lines are joined, except those that start a list item or are indented.
    paragraphs = [re.sub(r"\n(?![-* ])", " ", each) for each in step.doc.split("\n\n") if each]
    parameters = [
        ParameterHelp(
            key,
            describe(each.schema),
            each.required,
            "" if each.default is None else as_yaml(each.default),
            each.param.description,
        )
        for key, each in declared(step).items()
    ]
    summary = " ".join(paragraphs[0].split()) if paragraphs else ""
    return StepHelp(
        name, step.kind, summary, paragraphs, step.main, parameters, _example(name, step)
    )


def help_for_all(steps: Mapping[str, Step]) -> list[StepHelp]:
    helps = [help_for(name, step) for name, step in steps.items()]
    return sorted(helps, key=lambda each: list(KINDS).index(each.kind))


def _example(name: str, step: Step) -> str:
    example = textwrap.dedent(step.example).strip()
    if example and not example.startswith("- "):
        example = "- " + example.replace("\n", "\n  ")
    # A plugin cannot know the prefix that it is loaded under.
    return re.sub(rf"(?m)^- {re.escape(step.name)}(?=:|$)", lambda _: f"- {name}", example)
