"""The `export` step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any

import balanceflow as bf
from balanceflow import toolkit

_TABLES = ("path", "train", "test")


def _check(given: Mapping[str, Any], after_split: bool) -> None:
    named = {key: path for key, path in given.items() if key != "format" and path is not None}
    if not named:
        raise bf.ParameterError("`export` names no file.", "Write `- export: out/balanced.csv`.")
    if "path" in named and after_split:
        raise bf.ParameterError(
            "After `split`, `export` must name its parts.",
            "Write `- export: {train: out/train.csv, test: out/test.csv}`.",
            key="path",
        )
    if "path" in named and "train" in named:
        raise bf.ParameterError(
            "`path` and `train` both name a file for the same rows.", "Keep one.", key="train"
        )
    if "test" in named and not after_split:
        raise bf.ParameterError(
            "There are no test rows to export: no `split` comes before this step.",
            "Add `- split` before the learned steps and samplers, or remove `test`.",
            key="test",
        )
    for key in named.keys() & {*_TABLES, "provenance"}:
        try:
            toolkit.format_of(named[key], given.get("format") if key in _TABLES else None)
        except bf.ParameterError as error:
            error.key = error.key or key
            raise


@bf.step(
    "sink",
    main="path",
    check=_check,
    example="- export: {train: out/train.csv, provenance: out/rows.csv}",
)
def export(
    sink: bf.Sink,
    *,
    path: Annotated[
        str | None, bf.Param("File for all rows, with no split.", file="output", holds="train")
    ] = None,
    train: Annotated[
        str | None, bf.Param("File for the training rows.", file="output", holds="train")
    ] = None,
    test: Annotated[
        str | None, bf.Param("File for the test rows.", file="output", holds="test")
    ] = None,
    provenance: Annotated[
        str | None, bf.Param("File with a line for every row that ever existed.", file="output")
    ] = None,
    fitted: Annotated[
        str | None,
        bf.Param(
            "JSON file for what was fitted, which `apply` reads.", file="output", holds="fitted"
        ),
    ] = None,
    folds: Annotated[
        str | None,
        bf.Param(
            "Folder for the training and validation rows of each fold that `compare` cuts.",
            file="output",
            holds="folds",
        ),
    ] = None,
    format: Annotated[
        toolkit.WriteFormat | None,
        bf.Param("The rows' format, where the file's ending does not say."),
    ] = None,
) -> None:
    """Write the rows. Files are put in place only after every step has succeeded.

    The files in `folds` have the format of the other rows, or CSV where there are none.
    """
    if training := path or train:
        sink.write("train", training, format)
    if test:
        sink.write("test", test, format)
    if provenance:
        sink.write("provenance", provenance)
    if fitted:
        sink.write_fitted(fitted)
    if folds:
        beside = training or test
        sink.write_folds(folds, toolkit.format_of(beside, format) if beside else format or "csv")
