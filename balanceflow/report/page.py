"""Fills the page's templates."""

from __future__ import annotations

import re
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
import sklearn  # noqa: F401 (loads the thread pools that are limited below)
from markupsafe import Markup, escape

from balanceflow import progress, threads
from balanceflow.errors import BalanceflowError
from balanceflow.io.secrets import hide_passwords
from balanceflow.messages import gist
from balanceflow.recipe.plan import Plan
from balanceflow.report.palette import OTHER, class_colours
from balanceflow.report.sampling import outline, stretch_view
from balanceflow.report.watching import Observations
from balanceflow.runner.execution import Stage
from balanceflow.version import __version__

if TYPE_CHECKING:
    from balanceflow.compare.results import Judgement

_MOST_CLASSES = 200
# Control characters, and those that would reorder the text around them.
_UNSHOWABLE = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


class RunReport:
    """Call it with each stage of a run, and then write the page."""

    def __init__(self, plan: Plan) -> None:
        self._seen = Observations(plan)

    def __call__(self, stage: Stage) -> None:
        self._seen(stage)

    def write(self, run_notes: list[str], file: Path) -> None:
        notes = [*run_notes, *self._seen.notes]
        self._render(file, {"judgement": None, "notes": notes, "stopped": None})

    def write_judgement(
        self, judgement: Judgement, file: Path, stopped: BalanceflowError | None
    ) -> None:
        """`stopped` is what kept the recipe from running to its end on all the training rows."""
        from balanceflow.report.judged import judgement_view

        own = {gist(note) for note in self._seen.notes}
        others = (x for x in judgement.notes if not own & {gist(x), gist(_inner(x))})
        notes = [*self._seen.notes, *others]
        self._render(file, {**judgement_view(judgement), "notes": notes, "stopped": stopped})

    def _render(self, file: Path, view: dict[str, Any]) -> None:
        seen, plan, roles = self._seen, self._seen.plan, self._seen.roles
        assert roles is not None
        # From the last step back, so that labels which early steps mend do not use up the colours.
        final = [label for step in reversed(seen.steps) for label in step.classes]
        sizes = {k: n for step in reversed(seen.steps) for k, n in step.classes.items()}
        labels = list(dict.fromkeys(final))
        ending = sorted(seen.steps[-1].classes, key=lambda label: -sizes[label])
        colours = {**dict.fromkeys(labels, OTHER), **class_colours(ending)}
        with (
            progress.task("report"),
            threads.one_native_thread(),
            threads.warnings_hidden(),
        ):
            stretches = [stretch_view(each, colours) for each in seen.stretches]
        page = _templates().get_template("page.html")
        text = page.render(
            view,
            plan=plan,
            name=plan.path.name if plan.path else "recipe",
            version=__version__,
            steps=seen.steps,
            roles=roles,
            colours=colours,
            labels=labels[:_MOST_CLASSES],
            other=OTHER,
            features_of=lambda type: [x for x in roles.features if roles.types[x] == type],
            stretches=stretches,
            samplers_left_out=seen.samplers_left_out,
            outline=outline,
        )
        shown = _UNSHOWABLE.sub(lambda match: repr(match[0])[1:-1], text)
        file.write_bytes(shown.encode(errors="backslashreplace"))


def _inner(note: str) -> str:
    """The step's note that a note about one fold passes on."""
    return getattr(note, "fields", {}).get("note", note)


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("balanceflow.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(fmt=format, prose=_prose)
    return templates


def _prose(message: object) -> Markup:
    """A message of ours, with `code` set as code."""
    return Markup(
        re.sub(r"`([^`]+)`", r"<code>\1</code>", str(escape(hide_passwords(str(message)))))
    )
