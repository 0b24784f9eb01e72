"""Writes loans.csv and loans-next-month.csv beside this file. Every row is made up."""

from pathlib import Path

import numpy as np
import pandas as pd

PURPOSES = {"car": 0.3, "debt": 0.35, "home": 0.25, "business": 0.1}
HOUSING = {"rent": 0.45, "mortgage": 0.4, "own": 0.15}


def loans(rows: int, first_id: int, start: str, days: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    opened = pd.Timestamp(start) + pd.to_timedelta(np.sort(rng.integers(days, size=rows)), "D")
    income = rng.lognormal(10.8, 0.4, rows).round(-2)
    amount = (income * rng.lognormal(-1.6, 0.5, rows)).round(-2)
    score = rng.normal(690, 55, rows).clip(450, 850).round()
    late = rng.poisson(np.exp((620 - score) / 80))
    purpose = rng.choice(list(PURPOSES), rows, p=list(PURPOSES.values()))
    housing = rng.choice(list(HOUSING), rows, p=list(HOUSING.values()))
    log_odds = (
        -4.9
        + (690 - score) / 55
        + 1.6 * np.log(amount / income / 0.2)
        + 0.5 * late
        + 1.0 * (purpose == "business")
        + 0.5 * (housing == "rent")
    )
    defaulted = rng.random(rows) < 1 / (1 + np.exp(-log_odds))
    return pd.DataFrame(
        {
            "loan_id": [f"L{first_id + row}" for row in range(rows)],
            "opened": opened,
            "amount": amount.astype(int),
            "purpose": purpose,
            "income": pd.Series(income, dtype="Int64").mask(rng.random(rows) < 0.08),
            "housing": pd.Series(housing).mask(rng.random(rows) < 0.03),
            "credit_score": score.astype(int),
            "late_payments": late,
            "defaulted": np.where(defaulted, "yes", "no"),
        }
    )


if __name__ == "__main__":
    folder = Path(__file__).parent
    past = loans(3000, 10001, "2023-01-01", days=731, seed=0)
    past.to_csv(folder / "loans.csv", index=False, lineterminator="\n")
    new = loans(120, 13001, "2025-01-01", days=31, seed=1).drop(columns="defaulted")
    new.to_csv(folder / "loans-next-month.csv", index=False, lineterminator="\n")
