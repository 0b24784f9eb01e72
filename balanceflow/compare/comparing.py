"""Runs a comparison: cuts the folds, tries every candidate on each, and judges them."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace

import numpy as np

from balanceflow import memory, progress, threads
from balanceflow.compare.advice import recommend
from balanceflow.compare.candidates import Candidate, candidates_of
from balanceflow.compare.folds import Folds, cut_folds, fold_steps, once_each
from balanceflow.compare.leaks import leak_notes
from balanceflow.compare.parallel import TaskMap, local_map
from balanceflow.compare.results import CandidateResult, Judgement
from balanceflow.compare.significance import Referee
from balanceflow.compare.trial import Score, Setup, Trial, run_trial
from balanceflow.errors import BalanceflowError, DataError
from balanceflow.messages import Message
from balanceflow.recipe.compare_keys import Comparison
from balanceflow.recipe.plan import Plan
from balanceflow.registry import Registry
from balanceflow.runner.state import State
from balanceflow.table.engine import Engine

Workers = Callable[[Plan], AbstractContextManager[TaskMap]]

_IN_A_FOLD = "In a fold of `{name}`, {note}"
_COPIES_IN_A_WORKER = 12
_EMPTY_WORKER_BYTES = 300_000_000


def compare_from(
    fork: State, plan: Plan, registry: Registry, workers: Workers | None = None
) -> Judgement:
    """`fork` is the run at its `fork_position`. Without `workers`, this machine's cores work."""
    notes: list[str] = []
    folds = cut_folds(fork, fold_steps(plan.steps), plan, Engine(), notes.append)
    if not folds.roles.features:
        raise DataError(
            "The table has no feature columns for a model to be fitted to.",
            "Take a column out of `carry`, or declare its type under `types` in `load`.",
        )
    notes += leak_notes(folds)
    candidates = candidates_of(plan, registry)
    setup = _setup(plan, folds, candidates, registry)
    pool = workers(setup.plan) if workers else local_map(_jobs(folds))
    trials = []
    with pool as spread, progress.task("compare", len(setup.trials())) as done:
        for trial in spread(run_trial, setup, setup.trials()):
            trials.append(trial)
            done(1)
    trials.sort(key=lambda trial: (trial.fold, list(setup.candidates).index(trial.candidate)))
    said = [(trial.candidate, note) for trial in trials for note in trial.notes]
    notes += (Message(_IN_A_FOLD, name=name, note=note) for name, note in once_each(said))
    return _judged(plan, setup, candidates, trials, notes)


def _setup(plan: Plan, folds: Folds, candidates: list[Candidate], registry: Registry) -> Setup:
    prefixes = {step.name.rpartition(".")[0] for each in candidates for step in each.steps}
    plugins = tuple(map(registry.plugin, sorted(prefixes - {""})))
    sent = {each.name: each for each in candidates}
    settings = replace(plan.compare, candidates=None)
    bare = replace(plan, steps=(), compare=settings, plugins=plugins)
    return Setup(bare, folds, sent, _positive(plan.compare, folds))


def _positive(settings: Comparison, folds: Folds) -> int | None:
    labels = folds.classes.labels
    if settings.positive is None:
        return int(folds.classes.sizes().argmin()) if len(labels) == 2 else None
    try:
        return labels.index(folds.classes.find(settings.positive))
    except DataError as error:
        error.place = "compare.positive"
        raise


def _jobs(folds: Folds) -> int:
    """No more processes than there is memory for, each with a sampled fold and its matrices."""
    sample = folds.state.train.cells.frame().iloc[:1000]
    row_bytes = sample.memory_usage(index=False, deep=True).sum() / len(sample)
    each = _COPIES_IN_A_WORKER * row_bytes * len(folds.layout.y) + _EMPTY_WORKER_BYTES
    return max(1, min(threads.jobs(), int(memory.capacity() // each)))


def _judged(
    plan: Plan, setup: Setup, candidates: list[Candidate], trials: list[Trial], notes: list[str]
) -> Judgement:
    folds, metric = setup.folds, plan.compare.metric
    sizes = np.array([list(map(len, folds.cut(index))) for index in range(folds.count)])
    entries, winners = [], {}
    for model in plan.compare.models:
        found = [_entry(each, model, trials, folds) for each in candidates]
        referee = Referee.among(found, metric, float(np.mean(sizes[:, 1] / sizes[:, 0])))
        entries += (ranked := referee.ranked(found))
        winners[model] = referee.winner(ranked)
    labels = folds.classes.labels
    positive = None if setup.positive is None else labels[setup.positive]
    winner = winners[max(entries, key=referee.merit).model]
    return Judgement(
        metric,
        folds.classes.counts(),
        positive,
        folds.count,
        len(folds.assignments),
        _how_cut(folds),
        entries,
        recommend(winner, winners, entries, plan, positive),
        notes,
    )


def _entry(candidate: Candidate, model: str, trials: list[Trial], folds: Folds) -> CandidateResult:
    key, scores = (candidate.name, model), []
    for trial in trials:
        outcome = trial.scores.get(key)
        if isinstance(outcome, Score):
            scores.append(outcome)
        elif isinstance(outcome, BalanceflowError):
            if candidate.name == "none":  # nothing can be measured against it
                outcome.place = ", in ".join(filter(None, [outcome.place, folds.name(trial.fold)]))
                raise outcome
            step = outcome.place.rpartition(": ")[2]
            where = ", ".join(filter(None, [folds.name(trial.fold), step]))
            return CandidateResult(
                candidate, model, failure=f"In {where}: {outcome.cause} {outcome.fix}"
            )
    return CandidateResult(candidate, model, tuple(scores))


def _how_cut(folds: Folds) -> str:
    split = folds.state.split
    if split and split.time:
        return f"in the order of {split.time!r}"
    return f"grouped by {split.group!r}" if split and split.group else "stratified"
