"""Reads a recipe's `compare` key."""

from __future__ import annotations

from balanceflow.recipe.compare_keys import COMPARE, RESERVED_CANDIDATES, Comparison
from balanceflow.recipe.entries import plan_entries, read_entries
from balanceflow.recipe.nodes import Items, Node, Pairs, Scalar
from balanceflow.recipe.plan import PlannedStep
from balanceflow.recipe.problems import Problems
from balanceflow.recipe.values import read_keys
from balanceflow.registry import Registry


def read_comparison(node: Node | None, registry: Registry, problems: Problems) -> Comparison:
    if node is None or _is_null(node):
        return Comparison()
    if not isinstance(node, Pairs):
        problems.add(
            node.mark, "`compare` must be a mapping.", "Write, for example, `compare: {folds: 5}`."
        )
        return Comparison()
    before = len(problems)
    settings = read_keys(node, COMPARE, "`compare`", node.mark, problems)
    candidates = _read_candidates(node.get("candidates"), registry, problems)
    if len(problems) > before:
        return Comparison()
    if "models" in settings:
        settings["models"] = tuple(dict.fromkeys(settings["models"]))
    return Comparison(candidates, **settings)


def _read_candidates(
    node: Node | None, registry: Registry, problems: Problems
) -> dict[str, tuple[PlannedStep, ...]] | None:
    if node is None or _is_null(node):
        return None
    if not isinstance(node, Pairs):
        problems.add(
            node.mark,
            "`candidates` must give a name to each list of samplers.",
            "Write, for example, `candidates: {over: [smote], both: [smote, enn]}`.",
        )
        return None
    candidates = {}
    for name, (key, steps) in node.pairs.items():
        if name in RESERVED_CANDIDATES:
            problems.add(
                key.mark,
                f"`compare` always has a candidate called `{name}`.",
                "Give this one another name, or remove it.",
            )
        if not isinstance(steps, Items):
            steps = Items(() if _is_null(steps) else (steps,), steps.mark)
        entries = read_entries(steps, registry, problems)
        samplers = [entry for entry in entries if entry and entry.step.is_sampler]
        for entry in entries:
            if entry and not entry.step.is_sampler:
                problems.add(
                    entry.name.mark,
                    f"`{entry.name.text}` is not a sampler, and a candidate holds only samplers.",
                    "Move it to `steps`, where it applies to every candidate.",
                )
        planned = plan_entries(samplers, problems, after_split=True)
        candidates[name] = tuple(step for _, step in planned)
    return candidates


def _is_null(node: Node) -> bool:
    return isinstance(node, Scalar) and node.is_null
