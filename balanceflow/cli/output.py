"""Everything that reaches the terminal passes through here, so users' text stays text."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

from balanceflow.io.urls import Url

if TYPE_CHECKING:
    from rich.console import Console, RenderableType
    from rich.text import Text

# Control characters, which start terminal escapes, and those that reorder a line.
_UNSAFE = re.compile("[\0-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def on_terminal() -> bool:
    return sys.stderr.isatty()


def stdout_kept_clean() -> AbstractContextManager[object]:
    """While plugins run, what they print goes to standard error and cannot spoil `--json`."""
    return redirect_stdout(sys.stderr)


def harmless(text: str) -> str:
    return _UNSAFE.sub(lambda match: repr(match[0])[1:-1], text)


def say(message: str = "") -> None:
    """One message on standard error, never wrapped, so that editors can follow its places."""
    print(harmless(message), file=sys.stderr, flush=True)


def remark(message: str) -> None:
    """As `say`, for what only a person at a terminal wants to be told."""
    if on_terminal():
        say(message)


def notes(messages: Iterable[str]) -> None:
    """Wrapped on a terminal; one line each in a log."""
    for message in messages:
        text = cell(f"Note: {message}")
        if on_terminal():
            text.stylize("yellow", 0, len("Note:"))
            show(text)
        else:
            say(text.plain)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False), flush=True)


def short_path(path: Path | Url) -> str:
    here = Path.cwd()
    return str(
        path.relative_to(here) if isinstance(path, Path) and path.is_relative_to(here) else path
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def console(stream: TextIO | None = None) -> Console:
    """A rich console, on standard error unless told otherwise, that reads no markup."""
    from rich.console import Console

    return Console(file=stream or sys.stderr, markup=False, emoji=False, highlight=False)


def cell(value: object, style: str = "") -> Text:
    """Users' text for a rich table: one line, and escaped first so that its width is known."""
    from rich.text import Text

    if isinstance(value, Text):
        return value
    encoding = sys.stderr.encoding or "utf-8"
    text = harmless(str(value)).replace("\n", "\\n")
    return Text(text.encode(encoding, "backslashreplace").decode(encoding), style)


def show(*blocks: RenderableType, stream: TextIO | None = None) -> None:
    """Print rich blocks without trailing padding, on standard error unless told otherwise."""
    screen = console(stream)
    with screen.capture() as captured:
        for block in blocks:
            screen.print(block)
    print(re.sub(r"(?m) +$", "", captured.get()), end="", file=screen.file, flush=True)
