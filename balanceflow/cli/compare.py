"""`balanceflow compare`."""

from __future__ import annotations

from pathlib import Path

import click

from balanceflow.cli import bars, options, output


@click.command("compare")
@options.recipe
@click.option(
    "--report", type=options.PATH, metavar="FILE.html", help="Also write a page with the curves."
)
@click.option("--test", is_flag=True, help="Then score the winner, once, on the test rows.")
@click.option("--dask", metavar="ADDRESS", help="Run the folds on this Dask cluster.")
@options.overrides
@options.plugins
@options.jobs
@options.as_json
def command(
    recipe: Path,
    report: Path | None,
    test: bool,
    dask: str | None,
    overrides: tuple[str, ...],
    plugins: tuple[Path, ...],
    jobs: int | None,
    as_json: bool,
) -> None:
    """Find out whether a recipe's resampling helps.

    Cross-validates it against no resampling, class weights, a tuned threshold and other samplers,
    on the training rows alone. Writes none of the recipe's outputs.
    """
    from balanceflow.judge_recipe import judge

    with bars.working():
        judgement = judge(
            recipe, test=test, set=overrides, plugins=plugins, jobs=jobs, report=report, dask=dask
        )
    for note in judgement.notes:
        output.note(note)
    if as_json:
        output.print_json(judgement.as_json())
    else:
        from balanceflow.cli.verdict import show_judgement

        show_judgement(judgement)
    if output.on_terminal():
        for path in judgement.outputs:
            output.say(f"Wrote {output.short_path(path)}")
