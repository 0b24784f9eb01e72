"""Turns the two sides' measurements into a row of the table."""

from __future__ import annotations

from sampler_jobs import Job

HEADER = """\
| Steps | Table | Rows | Seconds | imbalanced-learn | Times faster | Peak MB | Its peak MB | Results |
|---|---|--:|--:|--:|--:|--:|--:|---|"""  # noqa: E501


def removed(before: list[int], side: dict) -> int:
    """The rows that a cleaner removed after SMOTE had evened the classes out."""
    return max(before) * len(before) - sum(side["sizes"])


def agreement(job: Job, before: list[int], ours: dict, peer: dict) -> tuple[bool, str]:
    sizes = " and ".join(":".join(f"{n:,}" for n in side["sizes"]) for side in (ours, peer))
    if job.check == "rows":
        same = ours["rows"] == peer["rows"]
        return same, "same rows" if same else sizes
    if job.check == "inertia":
        excess = ours["inertia"] / peer["inertia"] - 1
        return excess <= 0.02, f"inertia {excess:+.1%}"
    if job.check == "removed":
        a, b = removed(before, ours), removed(before, peer)
        # Within four standard deviations, were both counts drawn from one Poisson distribution.
        return (a - b) ** 2 <= 16 * (a + b), f"removed {a:,} and {b:,}"
    pairs = zip(ours["sizes"], peer["sizes"], strict=True)
    close = all(abs(a - b) <= 0.02 * b for a, b in pairs)
    return close or not job.check, "same sizes" if ours["sizes"] == peer["sizes"] else sizes


def row(job: Job, before: list[int], ours: dict, peer: dict | None, clock: str) -> tuple[bool, str]:
    """Whether the results agree where they should, and the line of Markdown."""
    agreed = True
    theirs = ratio = their_peak = results = ""
    if peer:
        theirs, their_peak = f"{peer[clock]:.2f}", f"{peer['peak'] / 1e6:,.0f}"
        times = peer[clock] / ours[clock]
        ratio = f"{times:.{0 if times >= 10 else 1 if times >= 0.1 else 2}f}"
        agreed, results = agreement(job, before, ours, peer)
        if job.steps == ["condensed_nn"] and job.peer == "TomekLinks":
            results = "timed against its `TomekLinks`"
    elif job.check == "removed":
        results = f"removed {removed(before, ours):,}"
    cells = [job.title, job.table, f"{sum(before):,}", f"{ours[clock]:.2f}", theirs, ratio]
    cells += [f"{ours['peak'] / 1e6:,.0f}", their_peak, results if agreed else f"DIFFER: {results}"]
    return agreed, "| " + " | ".join(cells) + " |"
