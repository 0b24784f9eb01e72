import numpy as np
import pandas as pd
import pytest

import balanceflow as bf
from balanceflow.compare.giveaways import giveaways

RARE = np.arange(640) >= 600
RNG = np.random.default_rng(0)


def found_in(**columns):
    table = pd.DataFrame({"x": RNG.normal(size=640), **columns, "y": np.where(RARE, "yes", "no")})
    state = bf.run({"version": 1, "target": "y", "steps": ["drop_duplicates"]}, data=table).state
    return [(each.column, each.label) for each in giveaways(state)]


@pytest.mark.parametrize(
    "values",
    [
        np.where(RARE, "lost", "paid"),
        np.where(RARE, RNG.choice(["lost", "sued"], 640), RNG.choice(["paid", "early"], 640)),
        RARE * 100 + RNG.normal(size=640),
        np.where(RARE, 0, RNG.choice([-5, 5], 640)) + RNG.random(640),
        np.where(RARE, RNG.normal(size=640), np.nan),
        np.where(RARE & (np.arange(640) < 638), "lost", "paid"),
        (RARE | (np.arange(640) < 5)).astype(int),
        (np.arange(640) >= 605).astype(int),
        (RARE | (np.arange(640) < 5)) * 100 + RNG.normal(size=640),
    ],
    ids=[
        *("a status", "several", "a number", "a band", "missing values", "with slips"),
        *("a flag on five others", "a flag that five lack", "a number with five others"),
    ],
)
def test_a_column_that_records_the_outcome_is_found(values):
    assert found_in(after=values) == [("after", "yes")]


def test_constant_rare_and_merely_useful_columns_of_a_sorted_file_are_not():
    levels = np.array([f"L{n // 2}" for n in range(640)])
    assert found_in(same=1, level=levels, useful=RARE * 2.5 + RNG.normal(size=640)) == []
