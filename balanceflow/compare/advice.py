"""Says what to do about the winner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from balanceflow.compare.candidates import BASELINES, as_yaml, samplers_named, where_to_paste
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD
from balanceflow.compare.results import CandidateResult, Recommendation, digits
from balanceflow.compare.threshold import objective
from balanceflow.recipe.plan import Plan

_NEARLY_CLEAR = 0.5
"""About the share of its width that an interval keeps when five folds are cut five times."""

_HEADLINES = {
    "none": "Do not resample.",
    "threshold": "Do not resample: move the decision threshold.",
    "class_weight": "Do not resample: weight the classes.",
    "recipe": "Keep the recipe's sampling.",
}


def recommend(
    winner: CandidateResult,
    winners: Mapping[str, CandidateResult],
    entries: Sequence[CandidateResult],
    plan: Plan,
    positive: str | None,
) -> Recommendation:
    by_model = {model: entry.name for model, entry in winners.items()}
    in_time_order = any(x.step.kind == "split" and x.parameters.get("time") for x in plan.steps)
    ranked = [entry for entry in entries if entry.model == winner.model]
    may_repeat = plan.compare.repeats == 1 and not in_time_order
    reason = _reason(winner, ranked, plan.compare.metric, may_repeat)
    for model, name in by_model.items():
        if name != winner.name:
            reason += f" With {model}, whose best is no better, `{name}` would win."
    return Recommendation(
        winner.name,
        winner.model,
        _HEADLINES.get(winner.name, f"Resample with `{winner.name}`."),
        reason,
        _advice(winner, plan, positive),
        None if winner.name in BASELINES else as_yaml(winner.candidate, plan),
        by_model,
    )


def _reason(
    winner: CandidateResult, ranked: Sequence[CandidateResult], metric: str, may_repeat: bool
) -> str:
    places, gain = digits(metric), winner.difference
    score = f"With {winner.model}, `{winner.name}` has {metric} {winner.mean(metric):.{places}f}"
    if gain is None:
        reason = f"{score}, and no candidate beats it by more than the noise."
        lead = ranked[0].difference
        if lead and abs(lead.mean) > _NEARLY_CLEAR * (lead.high - lead.mean) > 0 and may_repeat:
            reason += f" `{ranked[0].name}` comes close: `--set compare.repeats=5` may settle it."
        elif metric in BLIND_TO_THRESHOLD:
            reason += " To judge predicted labels instead, add `--set compare.metric=f1`."
        return reason
    reason = f"{score} and beats `none` by {abs(gain.mean):.{places}f}, more than the noise."
    if ranked[0].name != winner.name:
        reason += f" `{ranked[0].name}` ranks first, but "
        clear = ranked[0].difference and ranked[0].difference.verdict == "better"
        reason += "they tie, and this is simpler." if clear else "varies too much between folds."
    return reason


def _advice(winner: CandidateResult, plan: Plan, positive: str | None) -> str:
    if winner.name == "recipe":
        return "The recipe needs no change. Its samplers are:"
    if winner.name not in BASELINES:
        return f"Put this {where_to_paste(plan)}:"
    samplers = samplers_named(plan)
    edit = f"Remove {samplers} from the recipe." if samplers else "The recipe needs no change."
    if winner.name == "none":
        return edit
    if winner.name == "class_weight" and winner.model == "knn":
        return f"{edit} Divide each class's votes by its number of training rows."
    if winner.name == "class_weight":
        return f'{edit} Train with `class_weight="balanced"`.'
    tuned = f"(the median of the folds' best for {objective(plan.compare.metric)})"
    if positive is None:
        return (
            f"{edit} Divide each class's probability by its number of training rows to the power "
            f"{winner.setting:.3g} {tuned}, and predict the largest."
        )
    least = f"{winner.setting:.3g} or more"
    return f"{edit} Predict {positive!r} where its probability is {least} {tuned}."
