"""The JSON Schema for editors.

An editor types scalars before it looks at a schema: it sees `007` as a number and `yes` as text.
So each of our schemas is widened to whatever an editor makes of a valid recipe.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

import yaml

from balanceflow.api.model import Model
from balanceflow.api.step import Step
from balanceflow.recipe.compare_keys import COMPARE, COSTS, RESERVED_CANDIDATES, rebalances
from balanceflow.recipe.keys import RECIPE
from balanceflow.recipe.reference import help_for
from balanceflow.recipe.values import BOOLEANS
from balanceflow.registry import Registry
from balanceflow.registry.parameters import Schema, branches, parameters_schema, takes_bare_mapping

_NULL: Schema = {"type": "null"}
_SPELLINGS = [case(word) for word in BOOLEANS for case in (str.lower, str.title, str.upper)]


def editor_schema(steps: Mapping[str, Step]) -> Schema:
    steps = {name: step for name, step in steps.items() if not isinstance(step, Model)}
    prefixes = sorted({name.rpartition(".")[0] for name in steps} - {""})
    samplers = {name: step for name, step in steps.items() if rebalances(step)}
    models = Registry().models_of("")
    candidate = [{"type": "array", "items": _ref("sampler")}, _ref("sampler"), _NULL]
    compare = _keys(
        COMPARE,
        models={"anyOf": [{"type": "array", "minItems": 1, "items": _ref("model")}, _ref("model")]},
        costs=_keys(COSTS),
        candidates={
            "type": ["object", "null"],
            "propertyNames": {"not": {"enum": list(RESERVED_CANDIDATES)}},
            "additionalProperties": {"anyOf": candidate},
        },
    )
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "title": "balanceflow recipe",
        **_keys(
            RECIPE,
            steps={"type": "array", "minItems": 1, "items": _ref("step")},
            compare={**compare, "type": ["object", "null"]},
        ),
        "definitions": {
            "step": _item(steps, prefixes),
            "sampler": _item(samplers, prefixes),
            "model": _item(models, [], "model"),
            "boolean-word": {"type": "string", "pattern": f"^({'|'.join(_SPELLINGS)})$"},
            "grouped-digits": {"type": "string", "pattern": r"^[-+]?\d+(_\d+)+(\.\d*)?$"},
            **{f"step.{name}": _argument(name, step) for name, step in steps.items()},
            **{f"model.{name}": _argument(name, each) for name, each in models.items()},
        },
    }


def _ref(definition: str) -> Schema:
    return {"$ref": f"#/definitions/{definition}"}


def _item(steps: Mapping[str, Step], known_prefixes: list[str], noun: str = "step") -> Schema:
    # A plugin that is not installed here may be installed where the recipe runs.
    excluded = "".join(rf"(?!{re.sub(r'[.]', '[.]', prefix)}\.)" for prefix in known_prefixes)
    other_plugin = rf"^{excluded}[\w.-]+\.[\w-]+$"
    bare = [name for name, step in steps.items() if not parameters_schema(step)["required"]]
    return {
        "anyOf": [
            {"type": "string", "enum": bare},
            {
                "type": "object",
                "minProperties": 1,
                "maxProperties": 1,
                "properties": {name: _ref(f"{noun}.{name}") for name in steps},
                "patternProperties": {other_plugin: {}},
                "additionalProperties": False,
            },
            {"type": "string", "pattern": other_plugin},
        ]
    }


def _argument(name: str, step: Step) -> Schema:
    schema = parameters_schema(step)
    choices = [] if takes_bare_mapping(step) else [_keys(schema)]
    if step.main:
        direct = branches(_widened(schema["properties"][step.main]))
        choices += [
            {key: value for key, value in each.items() if key not in ("description", "default")}
            for each in direct
            if each != _NULL and (takes_bare_mapping(step) or each.get("type") != "object")
        ]
    if not schema["required"]:
        choices.append(_NULL)
    return {"description": "\n\n".join(help_for(name, step).paragraphs), "anyOf": choices}


def _keys(schema: Schema, **nested: Schema) -> Schema:
    properties = {
        key: each | nested[key] if key in nested else _widened(each)
        for key, each in schema["properties"].items()
    }
    return {key: value for key, value in schema.items() if value != []} | {"properties": properties}


def _widened(schema: Schema) -> Schema:
    choices: list[Schema] = []
    for choice in branches(schema):
        choices += [each for each in _as_editors_see(choice) if each not in choices]
    notes = {key: schema[key] for key in ("description", "default") if key in schema}
    return notes | (choices[0] if len(choices) == 1 else {"anyOf": choices})


def _as_editors_see(choice: Schema) -> list[Schema]:
    own = {k: v for k, v in choice.items() if k not in ("description", "default", "format")}
    kind = own["type"]
    if "enum" in own:
        retyped = [seen for each in own["enum"] if (seen := _retyped(each)) != each]
        return [{"enum": own["enum"] + retyped}]
    if kind == "string":
        return [{"type": ["string", "number", "boolean"]}]
    if kind == "boolean":
        return [own, _ref("boolean-word")]
    if kind in ("integer", "number"):
        may_reach_thousands = own.get("maximum", own.get("exclusiveMaximum", 1000)) >= 1000
        return [own, _ref("grouped-digits")] if may_reach_thousands else [own]
    if kind == "array":
        item = _widened(own["items"])
        alone = [each for each in branches(item) if each.get("type") not in ("array", "object")]
        if item.get("type") == ["string", "number", "boolean"]:
            item = {"type": [*item["type"], "null"]}  # as in `missing: [NA, null]`
        return [own | {"items": item}, *alone]
    if kind == "object":
        return [own | {"additionalProperties": _widened(own["additionalProperties"])}]
    return [own]


def _retyped(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"-?\d+(\.\d+)?|true|false|null", value):
        return yaml.safe_load(value)
    return value
