"""imbalanced-learn's own samplers as steps. The library is imported only when one of them runs."""

from __future__ import annotations

import inspect
from typing import Any

import balanceflow as bf
from balanceflow_imblearn.catalogue import SAMPLERS, Sampler


@bf.hookimpl
def balanceflow_steps() -> list[bf.Step]:
    return [_step(name, sampler) for name, sampler in SAMPLERS.items()]


def _step(name: str, sampler: Sampler) -> bf.Step:
    def run(data: bf.Data, **parameters: Any) -> bf.Resample:
        from balanceflow_imblearn.running import resample

        return resample(name, data, parameters)

    declared = [
        inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, annotation=kind, default=default)
        for key, (kind, default) in sampler.parameters.items()
    ]
    first = inspect.Parameter("data", inspect.Parameter.POSITIONAL_OR_KEYWORD)
    vars(run)["__signature__"] = inspect.Signature([first, *declared])
    run.__doc__ = (
        f"imbalanced-learn's {name}, row for row.\n\n"
        f"The built-in counterpart is {sampler.counterpart}."
    )
    example = f"- imblearn.{name}" + (": {categorical_features: [region]}" * (name == "SMOTENC"))
    return bf.sampler(
        sampler.kind,
        name=name,
        verbatim=True,
        gathers=True,
        at_random=lambda given: name.startswith("Random") and not given.get("shrinkage"),
        example=example,
    )(run)
