"""Writes schemas/recipe.schema.json and docs/reference/steps.md from the built-in steps.

Run `python schemas/generate.py` after changing a step's signature, docstring or example.
"""

from __future__ import annotations

import json
import textwrap
from pathlib import Path

from balanceflow.recipe.editor_schema import editor_schema
from balanceflow.recipe.reference import KINDS, StepHelp, help_for_all
from balanceflow.registry import Registry

ROOT = Path(__file__).resolve().parent.parent

OPENING = """\
<!-- Generated from the steps' signatures by `python schemas/generate.py`. Edit those instead. -->

# Steps

Every built-in step and its parameters. `balanceflow steps NAME` prints the same, for plugins too.
[Recipes](recipes.md) says how steps are written and in what order.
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
            sections += [f"## {title}", *map(section, steps)]
    return "\n\n".join([OPENING.strip(), "\n".join(index), *sections]) + "\n"


def section(step: StepHelp) -> str:
    blocks = [
        f"### {step.name}",
        *(each if "\n" in each else wrap(each) for each in step.paragraphs),
    ]
    if step.example:
        blocks.append(f"```yaml\n{step.example}\n```")
    if step.parameters:
        rows = ["| Parameter | Takes | Default | Meaning |", "|---|---|---|---|"]
        for each in step.parameters:
            default = "required" if each.required else each.default and f"`{each.default}`"
            cells = [f"`{each.name}`", each.takes, default, each.description]
            rows.append("| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |")
        blocks.append("\n".join(rows))
    if step.main:
        blocks.append(f"`{step.main}` may follow `{step.name}:` directly.")
    return "\n\n".join(blocks)


def wrap(paragraph: str) -> str:
    return textwrap.fill(paragraph, 100, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8", newline="\n")
