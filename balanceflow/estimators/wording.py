"""Rewords the fixes that speak of a recipe, for someone who has none."""

from __future__ import annotations

import re

_REWORDINGS = (
    (r"`types: \{(.*?): (\w+)\}`", r"`types={'\1': '\2'}`"),
    (
        r"add `- drop_missing: \[(.*?)\]` after the first step",
        r"put `{'drop_missing': ['\1']}` first",
    ),
    (r"add `- replace: .*?\}\}`", "give them one spelling in y"),
    (r"Check `target`, and any `filter` or `split` step", "Check y, and how the rows were split"),
    (r"Name a column of classes as the target", "Pass classes as y"),
    (r", `drop` the empty ones first, or use `impute`", ", or put an imputer before the Resampler"),
    (r", or run with --dask", ""),
    (r"`--plugin (.*?)`", r"`plugins=['\1']`"),
    (r"`- ([\w.]+): \{(\w+): (.*?)\}`", r"`{'\1': {'\2': \3}}`"),
    (r"`- ([\w.]+)`", r"`\1`"),
)


def in_python_terms(fix: str) -> str:
    for recipe, python in _REWORDINGS:
        fix = re.sub(recipe, python, fix)
    return fix
