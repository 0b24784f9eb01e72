"""Works out from a fitted file which loaded column each finished column comes from."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any


@dataclass
class Usage:
    sources: dict[str, str]
    """The loaded column behind each finished one, as far as the built-in steps go."""
    opaque: set[str] = field(default_factory=set)
    """Loaded columns that reach a plugin's step, which may read any of them."""
    matched: set[str] = field(default_factory=set)
    """Loaded columns whose values a step looks up by their spelling or as whole numbers."""


def usage_of(fitted: Mapping[str, Any]) -> Usage:
    usage = Usage({name: name for name in fitted["dtypes"]})
    for step in fitted["steps"]:
        if step["step"] in ("encode", "replace"):
            usage.matched |= {usage.sources[x] for x in step["learned"] if x in usage.sources}
        if "." in step["step"]:
            usage.opaque |= set(usage.sources.values())
        usage.sources = _after(step["step"], step["learned"], usage.sources)
    return usage


def _after(step: str, learned: Any, sources: dict[str, str]) -> dict[str, str]:
    if step == "select":
        return {name: source for name, source in sources.items() if name in learned}
    if step in ("drop", "drop_constant"):
        return {name: source for name, source in sources.items() if name not in learned}
    if step == "rename":
        return {learned.get(name, name): source for name, source in sources.items()}
    if step == "impute":
        return sources | {flag: sources[x] for x, flag in learned["flags"].items() if x in sources}
    if step == "encode":
        return {
            new: source
            for name, source in sources.items()
            for new in learned.get(name, {}).get("names", [name])
        }
    return sources
