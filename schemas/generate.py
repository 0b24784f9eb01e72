"""Writes schemas/recipe.schema.json and docs/reference/steps.md from the built-in steps.

Run `python schemas/generate.py` after changing a step's signature, docstring or example.
"""

from __future__ import annotations

import json
import textwrap
from pathlib import Path

from balanceflow.recipe.editor_schema import editor_schema
from balanceflow.recipe.reference import KINDS, ParameterHelp, StepHelp, help_for_all
from balanceflow.registry import Registry

ROOT = Path(__file__).resolve().parent.parent

OPENING = """\
<!-- Generated from the steps' signatures by `python schemas/generate.py`. Edit those instead. -->

# Steps

Every built-in step and its parameters. `balanceflow steps NAME` prints the same, for plugins too.
[Recipes](recipes.md) says how steps are written and in what order. A parameter marked *main* may
follow the step's name directly, as in `drop: [notes]`.
"""


def generated_files() -> dict[Path, str]:
    steps = Registry().built_in
    return {
        ROOT / "schemas" / "recipe.schema.json": json.dumps(editor_schema(steps), indent=2) + "\n",
        ROOT / "docs" / "reference" / "steps.md": reference_page(help_for_all(steps)),
    }


def reference_page(helps: list[StepHelp]) -> str:
    index, sections = ["| Kind | Steps |", "|---|---|"], []
    for kind, title in KINDS.items():
        if steps := [each for each in helps if each.kind == kind]:
            index.append(f"| {title} | {', '.join(f'[`{s.name}`](#{s.name})' for s in steps)} |")
            shared = shared_parameters(steps)
            sections.append(f"## {title}")
            if shared:
                sections += ["Each of these steps also takes:", table(shared)]
            sections += [section(step, shared) for step in steps]
    return "\n\n".join([OPENING.strip(), "\n".join(index), *sections]) + "\n"


def shared_parameters(steps: list[StepHelp]) -> list[ParameterHelp]:
    """Those that every one of several steps has."""
    first, *others = steps
    return [x for x in first.parameters if others and all(x in y.parameters for y in others)]


def section(step: StepHelp, shared: list[ParameterHelp]) -> str:
    blocks = [
        f"### {step.name}",
        *(each if "\n" in each else wrap(each) for each in step.paragraphs),
    ]
    if step.example:
        blocks.append(f"```yaml\n{step.example}\n```")
    if own := [each for each in step.parameters if each not in shared]:
        blocks.append(table(own, step.main))
    return "\n\n".join(blocks)


def table(parameters: list[ParameterHelp], main: str | None = None) -> str:
    rows = ["| Parameter | Takes | Default | Meaning |", "|---|---|---|---|"]
    for each in parameters:
        name = f"`{each.name}` *main*" if each.name == main else f"`{each.name}`"
        default = "required" if each.required else each.default and f"`{each.default}`"
        cells = [name, each.takes, default, each.description]
        rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
    return "\n".join(rows)


def wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
