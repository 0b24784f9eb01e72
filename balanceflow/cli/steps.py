"""`balanceflow steps`."""

from __future__ import annotations

import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from balanceflow.cli import options, output
from balanceflow.cli.output import cell

if TYPE_CHECKING:
    from rich.console import RenderableType

    from balanceflow.api.step import Step
    from balanceflow.recipe.reference import StepHelp
    from balanceflow.registry import Registry


@click.command("steps")
@click.argument("name", required=False)
@options.plugins
@options.as_json
def command(name: str | None, plugins: tuple[Path, ...], as_json: bool) -> None:
    """List the steps and models, or describe one and its parameters."""
    from balanceflow.recipe.entries import step_called
    from balanceflow.recipe.reference import help_for, help_for_all
    from balanceflow.registry import Registry

    registry = Registry(plugins)
    if name is None:
        helps = help_for_all(usable_steps(registry))
    else:
        with output.stdout_kept_clean():
            offered = registry.everything()[0] if "." in name else registry.offered("")
            helps = [help_for(name, offered.get(name) or step_called(name, registry))]
    if as_json:
        listed: dict[str, list[object]] = {}
        for each in helps:
            key = "models" if each.kind == "model" and name is None else "steps"
            listed.setdefault(key, []).append(asdict(each))
        output.print_json(listed)
    else:
        output.show(*(_listing(helps) if name is None else _details(helps[0])), stream=sys.stdout)


def usable_steps(registry: Registry) -> dict[str, Step]:
    """With the models. Warns about each broken plugin, and goes on without it."""
    with output.stdout_kept_clean():
        steps, broken = registry.everything()
    for error in broken:
        output.say(f"Warning: {error}")
    return steps


def _listing(helps: list[StepHelp]) -> list[RenderableType]:
    from rich.table import Table

    from balanceflow.recipe.reference import KINDS

    width = max(len(each.name) for each in helps) + 2
    blocks: list[RenderableType] = []
    for kind, title in KINDS.items():
        table = Table.grid(padding=(0, 2, 0, 0))
        table.add_column(min_width=width, no_wrap=True)
        table.add_column(overflow="fold")
        for each in helps:
            if each.kind == kind:
                table.add_row(cell(f"  {each.name}", "cyan"), cell(each.summary))
        if table.row_count:
            blocks += [cell(title, "bold"), table, ""]
    return [*blocks, "`balanceflow steps NAME` shows a step's parameters."]


def _details(step: StepHelp) -> list[RenderableType]:
    from rich.padding import Padding

    from balanceflow.recipe.reference import KINDS

    blocks: list[RenderableType] = [cell(step.name, "bold cyan") + f"  ({KINDS[step.kind]})"]
    for paragraph in step.paragraphs:
        blocks += ["", output.harmless(paragraph)]
    if step.parameters:
        blocks += ["", cell("Parameters", "bold")]
    for each in step.parameters:
        remarks = [each.takes]
        if each.required or each.default:
            remarks.append("required" if each.required else f"default {each.default}")
        if each.name == step.main:
            remarks.append(f"may follow `{step.name}:` directly")
        blocks.append(cell(f"  {each.name}", "cyan"))
        for line in filter(None, [cell(each.description), cell("; ".join(remarks), "dim")]):
            blocks.append(Padding(line, (0, 0, 0, 6), expand=False))
    if step.example:
        example = Padding(output.harmless(step.example), (0, 0, 0, 2), expand=False)
        blocks += ["", cell("Example", "bold"), example]
    return blocks
