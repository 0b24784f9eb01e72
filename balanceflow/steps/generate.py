"""The `generate` step."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

import balanceflow as bf
from balanceflow import lazy_numpy as np
from balanceflow import toolkit

if TYPE_CHECKING:
    import pandas as pd

_LEVELS = ["a", "b", "c", "d"]


def _check(given: Mapping[str, Any], after_split: bool) -> None:
    if "shares" in given and len(given["shares"]) < 2:
        raise bf.ParameterError(
            "`shares` needs a share for each of at least two classes.",
            "Write `shares: [0.9, 0.1]`.",
            key="shares",
        )


@bf.step(
    "source",
    main="rows",
    self_contained=True,
    check=_check,
    example="- generate: {rows: 1000, features: 2, shares: [0.85, 0.1, 0.05]}",
)
def generate(
    source: bf.Source,
    *,
    rows: Annotated[int, bf.Param("Rows in all.", minimum=2)] = 1000,
    features: Annotated[
        int, bf.Param("Number columns, named x1, x2 and so on.", minimum=1, maximum=100_000)
    ] = 2,
    shares: Annotated[
        list[float] | dict[str, float],
        bf.Param(
            "The classes' shares: by label, or a list for labels 0, 1 and so on.",
            above=0,
            holds="labels",
        ),
    ] = [0.9, 0.1],  # noqa: B006 (each call gets its own copy)
    separation: Annotated[
        float, bf.Param("Standard deviations between neighbouring classes' centres.", minimum=0)
    ] = 2.0,
    categories: Annotated[
        int, bf.Param("Category columns, named c1, c2 and so on.", minimum=0, maximum=10_000)
    ] = 0,
    gaps: Annotated[
        float, bf.Param("Share of feature cells left empty.", minimum=0, below=1)
    ] = 0.0,
) -> pd.DataFrame:
    """Make up an imbalanced table, in which each class is a normal cloud."""
    import pandas as pd

    toolkit.require(
        24 * rows * (features + categories + 1), f"A table of {rows:,} rows", "Ask for fewer rows."
    )
    rng = source.rng
    if isinstance(shares, dict):
        # The order of a recipe's keys is layout, so it may not change the rows.
        shares = dict(sorted(shares.items(), key=lambda pair: (-pair[1], pair[0])))
    labels = list(shares) if isinstance(shares, dict) else list(range(len(shares)))
    weights = np.array(list(shares.values()) if isinstance(shares, dict) else shares)
    y = rng.permutation(np.repeat(np.arange(len(labels)), _class_sizes(rows, weights)))
    centres = separation * _centres(len(labels), features)
    # Rounding hides the last digits of sines and logarithms, which differ between machines.
    numbers = np.round(centres[y] + rng.standard_normal((rows, features)), 4) + 0.0
    frame = pd.DataFrame(numbers, columns=[f"x{index + 1}" for index in range(features)])
    levels = {}
    for index in range(categories):
        telling = rng.random(rows) < separation / (separation + 4)
        level = np.where(telling, y + index, rng.integers(len(_LEVELS), size=rows))
        levels[f"c{index + 1}"] = toolkit.texts(pd.Series(np.array(_LEVELS)[level % len(_LEVELS)]))
    frame = pd.concat([frame, pd.DataFrame(levels, index=frame.index)], axis=1)
    if gaps:
        frame = frame.mask(rng.random(frame.shape) < gaps)
    if source.target in frame:
        raise bf.DataError(
            f"The target {source.target!r} has the name of a generated feature.",
            "Give the target another name.",
        )
    target = pd.Series(np.array(labels)[y], name=source.target)
    return pd.concat([frame, toolkit.texts(target) if isinstance(shares, dict) else target], axis=1)


def _class_sizes(rows: int, weights: np.ndarray) -> np.ndarray:
    sizes = np.diff(np.rint(np.cumsum(weights) / weights.sum() * rows), prepend=0).astype(int)
    if not sizes.all():
        raise bf.DataError(
            f"With {rows:,} rows, the smallest share gets none.", "Raise `rows` or that share."
        )
    return sizes


def _centres(classes: int, features: int) -> np.ndarray:
    """A regular polygon of side 1, its two axes spread over the odd and the even features."""
    if features == 1:
        return np.arange(classes, dtype=float)[:, None]
    angles = 2 * np.pi * np.arange(classes) / classes + np.pi / 4
    corners = -np.c_[np.cos(angles), np.sin(angles)] / (2 * np.sin(np.pi / classes))
    axis = np.arange(features) % 2
    return np.asarray(corners[:, axis] / np.sqrt(np.bincount(axis)[axis]))
