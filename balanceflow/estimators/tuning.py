"""Reads and sets one step's parameter as `smote__k`, the way that a grid search names it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from balanceflow.api.step import Step
from balanceflow.errors import RecipeError
from balanceflow.names import listing


def written_parameters(steps: Any) -> dict[str, Any]:
    entries = [_parts(entry) for entry in _listed(steps)]
    names = [_name(step) for step, _ in entries]
    return {
        f"{name}__{key}": value
        for name, (_, given) in zip(names, entries, strict=True)
        if names.count(name) == 1 and isinstance(given, Mapping)
        for key, value in given.items()
    }


def with_parameter(steps: Any, name: str, key: str, value: Any) -> list[Any]:
    """A new list of steps: clones may share the old one."""
    entries = _listed(steps)
    names = [_name(_parts(entry)[0]) for entry in entries]
    if names.count(name) != 1:
        raise RecipeError(
            f"`{name}__{key}` needs one step called `{name}`, and there are {names.count(name)}.",
            f"The steps are: {listing(names)}. Name one of them, or set `steps` as a whole.",
        )
    step, given = _parts(entries[names.index(name)])
    if given is not None and not isinstance(given, Mapping):
        raise RecipeError(
            f"`{name}__{key}` cannot be set, since the argument of `{name}` has no name.",
            f"Write the step as {{{name!r}: {{{key!r}: ...}}}}.",
        )
    entries[names.index(name)] = {step: {**(given or {}), key: value}}
    return entries


def _listed(steps: Any) -> list[Any]:
    return list(steps) if isinstance(steps, list | tuple) else [steps]


def _parts(entry: Any) -> tuple[Any, Any]:
    if isinstance(entry, Mapping) and len(entry) == 1:
        (entry,) = entry.items()
    return entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, None)


def _name(step: Any) -> str:
    return step.name if isinstance(step, Step) else str(step)
