"""The checks. Besides its own question, each judges types, real rows and counts on its tables."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Mapping
from types import MappingProxyType

import numpy as np

from balanceflow.errors import DataError
from balanceflow.testing import tables
from balanceflow.testing.trial import Subject, require, same, same_rows


def determinism(subject: Subject) -> None:
    """The same seed gives the same rows, on one core or two."""
    X, y = tables.numbers(70, 24)
    first = subject.run(X, y)
    require(
        all(same_rows(first, subject.run(X, y, jobs)) for jobs in (1, 2)),
        "the same seed gave other rows; take all chance from `data.rng`",
    )


def counts(subject: Subject) -> None:
    """`ratio` and `counts` are met exactly; a cleaner adds nothing and spares the minority."""
    X, y = tables.numbers(70, 24)
    if subject.verbatim or subject.kind == "cleaning":
        subject.require_counts(y, subject.run(X, y))
        return
    subject.with_parameters(ratio=0.59).run(X, y)
    subject.with_parameters(counts={"1": 25} if subject.kind == "over" else {"0": 69}).run(X, y)
    subject.with_parameters(counts={"0": 99} if subject.kind == "over" else {"1": 9}).run(X, y)


def input_untouched(subject: Subject) -> None:
    """The caller's table is as it was."""
    X, y = tables.numbers(70, 24)
    X["tags"] = [[row] for row in range(len(X))]
    before = pickle.loads(pickle.dumps((X, y)))
    subject.run(X, y)
    require(same(X, before[0]) and same(y, before[1]), "the input was changed")


def real_rows(subject: Subject) -> None:
    """Real rows keep their order, new ones follow, and an over-sampler drops none."""
    X, y = tables.numbers(70, 24)
    rows = subject.run(X, y).rows
    real = rows[rows < len(X)]
    require(subject.kind != "over" or len(real) == len(X), "an over-sampler dropped real rows")
    require(
        np.array_equal(rows[: len(real)], np.sort(real)),
        "the real rows are not in their order, ahead of the new ones",
    )


def mixed_types(subject: Subject) -> None:
    """Floats, whole numbers, flags, text, dates, long ids and lists in one table."""
    X, y = tables.mixed()
    made = subject.run(X, y).X
    for name in ("colour", "size", "price", "seen", "account_id"):
        require(made[name].isin(X[name]).all(), f"new rows hold values that {name!r} never had")


def only_categories(subject: Subject) -> None:
    """No feature is a number."""
    subject.run(*tables.categories())


def gaps(subject: Subject) -> None:
    """Scattered gaps, an empty column and an empty row."""
    subject.run(*tables.with_gaps())


def duplicates(subject: Subject) -> None:
    """Repeated rows, one point under both labels, and a minority that is all one point."""
    subject.run(*tables.with_duplicates())
    X, y = tables.numbers(70, 24)
    X[y == 1] = 2.5
    subject.run(X, y)


def one_feature(subject: Subject) -> None:
    """A single column."""
    subject.run(*tables.numbers(70, 24, columns=1))


def tiny_classes(subject: Subject) -> None:
    """Classes of five and of two rows work. One of a single row may stop with a `DataError`."""
    for rows in (5, 2, 1):
        try:
            subject.run(*tables.numbers(40, rows))
        except DataError as error:
            emptied = subject.kind == "cleaning" and "every row of class" in error.cause
            if rows > 1 and not emptied:
                raise


def text_labels(subject: Subject) -> None:
    """Labels that are text, categorical or boolean."""
    X, y = tables.numbers(70, 24)
    words = y.map({0: "否", 1: "yes, twice"})
    for labels in (words, words.astype("category"), y.astype(bool)):
        require(subject.run(X, labels).y.dtype == labels.dtype, "the labels' type changed")


def renamed_labels(subject: Subject) -> None:
    """The labels' spelling, and so their sorted order, changes no row."""
    X, y = tables.numbers(70, 40, 20)
    first, *others = (
        subject.run(X, y.map(dict(enumerate(names)))) for names in ("abc", "cba", "bca")
    )
    require(all(same_rows(first, each) for each in others), "renaming the labels gave other rows")


def three_classes(subject: Subject) -> None:
    """More than one class has rows to gain or lose."""
    subject.run(*tables.numbers(70, 40, 20))


def within(subject: Subject) -> None:
    """Under `within`, a new row stays in its parents' stratum. A verbatim sampler has none."""
    if subject.verbatim:
        return
    X, y = tables.with_strata()
    outcome = subject.with_parameters(within=["site"]).run(X, y)
    made = outcome.ledger.lines({"train": outcome.rows}).frame().dropna(subset="other")
    site = X["site"].to_numpy()
    require(
        np.array_equal(outcome.X["site"], site[outcome.sources])
        and np.array_equal(*(site[made[end].to_numpy(int)] for end in ("base", "other"))),
        "a new row left its stratum",
    )


CHECKS: Mapping[str, Callable[[Subject], None]] = MappingProxyType(
    {
        check.__name__: check
        for check in (
            determinism,
            counts,
            input_untouched,
            real_rows,
            mixed_types,
            only_categories,
            gaps,
            duplicates,
            one_feature,
            tiny_classes,
            text_labels,
            renamed_labels,
            three_classes,
            within,
        )
    }
)
