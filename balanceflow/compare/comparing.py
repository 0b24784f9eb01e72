"""Runs a comparison: cuts the folds, tries every candidate on each, and judges them."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from balanceflow import memory, progress, threads
from balanceflow.compare.advice import recommend
from balanceflow.compare.candidates import Candidate, candidates_of, shared_steps
from balanceflow.compare.deployment import baselines, deployed, operating_point, tuning_of
from balanceflow.compare.final_model import FinalModel, tested
from balanceflow.compare.folds import Folds, cut_folds, fold_steps, once_each
from balanceflow.compare.giveaways import Giveaway, giveaways
from balanceflow.compare.leaks import leak_notes
from balanceflow.compare.metrics import Scorer
from balanceflow.compare.models import models_of
from balanceflow.compare.parallel import TaskMap, local_map
from balanceflow.compare.results import CandidateResult, HeldOutResult, Judgement
from balanceflow.compare.significance import Referee
from balanceflow.compare.trial import Prediction, Setup, Trial, run_trial
from balanceflow.errors import BalanceflowError, DataError, RecipeError
from balanceflow.messages import Message
from balanceflow.names import listing
from balanceflow.recipe.compare_keys import Comparison, rebalances
from balanceflow.recipe.plan import Plan, PlannedStep
from balanceflow.registry import Registry
from balanceflow.runner.execution import stages
from balanceflow.runner.state import State
from balanceflow.table.engine import Engine

Workers = Callable[[Plan], AbstractContextManager[TaskMap]]

_IN_A_FOLD = "In a fold of `{name}`, {note}"
_COPIES_IN_A_WORKER = 12
_EMPTY_WORKER_BYTES = 300_000_000
_SMALL_TABLE = 5_000
_REPEATS_WHEN_SMALL = 3


def compare_from(
    fork: State,
    plan: Plan,
    registry: Registry,
    workers: Workers | None = None,
    *,
    models: Mapping[str, Any] | None = None,
    test: bool = False,
    only_recipe: bool = False,
) -> Judgement:
    """`fork` is the run at its `fork_position`. Without `workers`, this machine's cores work.

    With `only_recipe`, the recipe as written stands in for `none`, and has no rivals.
    """
    if test and fork.test is None:
        raise RecipeError("The recipe has no test rows to score.", "Add `- split` after loading.")
    notes: list[str] = []
    chosen, plan = models_of(plan, registry, models), _with_repeats(plan, fork)
    folds = cut_folds(fork, fold_steps(plan.steps), plan, Engine(), notes.append)
    if not folds.roles.features:
        raise DataError(
            "The table has no feature columns for a model to be fitted to.",
            "Take a column out of `carry`, or declare its type under `types` in `load`.",
        )
    if found := _giveaways(folds, plan):
        notes.append(
            f"A feature may give the label away: {listing([x.finding for x in found], 5)}. If it "
            "is known only after the outcome, every score is too high: list it in `carry`."
        )
    notes += leak_notes(folds)
    sizes = folds.classes.sizes()
    candidates = candidates_of(plan, registry, sizes.min() / sizes.max())
    if only_recipe:
        candidates = [Candidate(x, tuple(fold_steps(plan.steps))) for x in ("none", "threshold")]
    setup = _setup(plan, folds, candidates, chosen, registry)
    trials = _trials(setup, workers)
    said = [
        ("recipe" if only_recipe else trial.candidate, note)
        for trial in trials
        for note in trial.notes
    ]
    notes += (Message(_IN_A_FOLD, name=name, note=note) for name, note in once_each(said))
    with threads.one_native_thread():
        judgement = _judged(fork, plan, setup, trials, notes, found)
        if test:
            judgement.test = _tested(judgement, fork, plan, setup)
    return judgement


def _with_repeats(plan: Plan, fork: State) -> Plan:
    """Few folds of a small table give wide intervals, and more of them are cheap."""
    in_time_order = bool(fork.split and fork.split.time)
    if plan.compare.repeats_are_set or in_time_order or len(fork.train.rows) > _SMALL_TABLE:
        return plan
    repeats = min(
        _REPEATS_WHEN_SMALL, -(-_REPEATS_WHEN_SMALL * Comparison.folds // plan.compare.folds)
    )
    return replace(plan, compare=replace(plan.compare, repeats=repeats))


def _giveaways(folds: Folds, plan: Plan) -> list[Giveaway]:
    """Before imputing or encoding can hide them, and after the steps that drop or make columns."""
    state = folds.state
    before = giveaways(replace(state, classes=folds.classes))
    edits = [x for x in fold_steps(plan.steps) if not rebalances(x.step) and x.step.apply]
    for stage in stages(plan, edits, state):
        state = stage.state
    kept = [each for each in before if each.column in state.roles.features]
    return kept if kept or not edits else giveaways(replace(state, classes=folds.classes))


def _setup(
    plan: Plan,
    folds: Folds,
    candidates: list[Candidate],
    models: dict[str, PlannedStep],
    registry: Registry,
) -> Setup:
    steps = [*plan.compare.models, *(step for each in candidates for step in each.steps)]
    prefixes = {step.name.rpartition(".")[0] for step in steps}
    plugins = tuple(map(registry.plugin, sorted(prefixes - {""})))
    settings = replace(plan.compare, candidates=None, models=())
    bare = replace(plan, steps=(), compare=settings, plugins=plugins)
    sent = {each.name: each for each in candidates}
    return Setup(bare, folds, shared_steps(plan), sent, models, _scorer(plan.compare, folds))


def _scorer(settings: Comparison, folds: Folds) -> Scorer:
    labels, budget = folds.classes.labels, settings.budget
    positive = int(folds.classes.sizes().argmin()) if len(labels) == 2 else None
    try:
        if settings.positive is not None:
            positive = labels.index(folds.classes.find(settings.positive))
    except DataError as error:
        error.place = "compare.positive"
        raise
    if budget and positive is None:
        raise DataError(
            f"`budget` needs one class to look for, and there are {len(labels):,}.",
            f"Name it under `compare`, as in `positive: {labels[-1]}`.",
        )
    if budget and budget >= 1:
        budget = min(budget / len(folds.layout.y), 1)
    return Scorer(labels, positive, settings.costs, budget, settings.beta)


def _trials(setup: Setup, workers: Workers | None) -> list[Trial]:
    folds, classes = setup.folds, len(setup.scorer.labels)
    rounds = len(folds.assignments) * len(setup.models) * (len(setup.candidates) - 1)
    memory.require(
        rounds * len(folds.layout.y) * 4 * (max(classes, 4) + 2),
        f"Every candidate's probabilities of {classes:,} classes",
        "Compare fewer `candidates` or `models`, or use fewer `repeats`.",
    )
    pool, trials = workers(setup.plan) if workers else local_map(_jobs(folds)), []
    with pool as spread, progress.task("compare", len(setup.trials())) as done:
        for trial in spread(run_trial, setup, setup.trials()):
            trials.append(trial)
            done(1)
    return sorted(trials, key=lambda x: (x.fold, list(setup.candidates).index(x.candidate)))


def _jobs(folds: Folds) -> int:
    """No more processes than there is memory for, each with a sampled fold and its matrices."""
    sample = folds.state.train.cells.frame().iloc[:1000]
    row_bytes = sample.memory_usage(index=False, deep=True).sum() / len(sample)
    each = _COPIES_IN_A_WORKER * row_bytes * len(folds.layout.y) + _EMPTY_WORKER_BYTES
    return max(1, min(threads.jobs(), int(memory.capacity() // each)))


def _judged(
    fork: State,
    plan: Plan,
    setup: Setup,
    trials: list[Trial],
    notes: list[str],
    found: list[Giveaway],
) -> Judgement:
    folds, scorer, metric = setup.folds, setup.scorer, plan.compare.metric
    sizes = np.array([list(map(len, folds.cut(index))) for index in range(folds.count)])
    overlap = float(np.mean(sizes[:, 1] / sizes[:, 0]))
    plain = _predictions("none", next(iter(setup.models)), trials, folds)
    by_chance = np.array([scorer.by_chance(each.truth)[metric] for each in plain])
    luck = scorer.luck(folds.layout.y)
    entries, winners, referees = [], {}, {}
    for model in setup.models:
        results = _entries(model, trials, setup)
        referee = Referee.among(results, metric, overlap, by_chance, len(setup.models), luck)
        entries += (ranked := referee.ranked(results))
        winners[model], referees[model] = referee.winner(ranked), referee
    winner = winners[model := max(entries, key=referee.merit).model]
    # Whichever wins, it is deployed with a tuned threshold.
    name = "threshold" if winner.name == "none" else winner.name
    used = next(x for x in entries if (x.name, x.model) == (name, model))
    assert used.confusion is not None
    predictions = _predictions("none" if name == "threshold" else name, model, trials, folds)
    tuning = tuning_of(predictions, setup)
    point = operating_point(used, used.confusion, tuning, scorer, metric)
    return Judgement(
        metric,
        folds.classes.counts(),
        point.positive,
        folds.count,
        len(folds.assignments),
        _how_cut(folds),
        entries,
        recommend(winner, winners, entries, referees[model], plan, folds.layout.moment is None),
        notes,
        point,
        float(by_chance.mean()),
        referees[model].beats_chance(used),
        found,
        plan.compare,
        partial(FinalModel, fork, plan, used.candidate, setup.models[model], scorer.labels, tuning),
    )


def _entries(model: str, trials: list[Trial], setup: Setup) -> list[CandidateResult]:
    entries = []
    for name, candidate in setup.candidates.items():
        if name == "threshold":
            continue
        try:
            predictions = _predictions(name, model, trials, setup.folds)
        except _Failed as failed:
            entries.append(CandidateResult(candidate, model, failure=str(failed)))
            continue
        entry = deployed(CandidateResult(candidate, model), predictions, setup)
        entries += baselines(entry, predictions, setup) if name == "none" else [entry]
    return entries


class _Failed(Exception):
    """A candidate has no prediction for some fold."""


def _predictions(name: str, model: str, trials: list[Trial], folds: Folds) -> list[Prediction]:
    found = []
    for trial in (each for each in trials if each.candidate == name):
        if isinstance(outcome := trial.outcomes[model], BalanceflowError):
            if name == "none":  # nothing can be measured against it
                outcome.place = ", in ".join(filter(None, [outcome.place, folds.name(trial.fold)]))
                raise outcome
            step = outcome.place.rpartition(": ")[2]
            where = ", ".join(filter(None, [folds.name(trial.fold), step]))
            raise _Failed(f"In {where}: {outcome.cause} {outcome.fix}")
        found.append(outcome)
    return found


def _tested(judgement: Judgement, fork: State, plan: Plan, setup: Setup) -> HeldOutResult:
    assert fork.test is not None
    model, point, scorer = judgement.model, judgement.operating_point, setup.scorer
    entry = next(x for x in judgement.of_model(point.model) if x.name == point.candidate)
    metrics, counts = tested(model, fork, plan, entry.candidate, scorer, judgement.notes.append)
    point = operating_point(entry, counts, model.tuning, scorer, judgement.metric)
    return HeldOutResult(len(fork.test.rows), metrics, point)


def _how_cut(folds: Folds) -> str:
    split = folds.state.split
    if split and split.time:
        return f"in the order of {split.time!r}"
    return f"grouped by {split.group!r}" if split and split.group else "stratified"
