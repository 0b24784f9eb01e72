"""Says what to do about the winner."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from balanceflow.compare.candidates import BASELINES, as_yaml, samplers_named, where_to_paste
from balanceflow.compare.metrics import BLIND_TO_THRESHOLD, LOWER_IS_BETTER
from balanceflow.compare.results import CandidateResult, Recommendation, shown
from balanceflow.compare.significance import Referee
from balanceflow.recipe.compare_keys import rebalances
from balanceflow.recipe.plan import Plan

_ENOUGH_REPEATS = 5
_UNSAMPLED = ("none", "threshold")
_HEADLINES = {
    "none": "Do not resample.",
    "threshold": "Do not resample: move the decision threshold.",
    "class_weight": "Do not resample: weight the classes.",
    "density_weight": "Do not resample: weight the rare values.",
    "recipe": "Keep the recipe's sampling.",
}


def recommend(
    winner: CandidateResult,
    winners: Mapping[str, CandidateResult],
    entries: Sequence[CandidateResult],
    referee: Referee,
    plan: Plan,
    may_repeat: bool,
    tuned_for: str = "f1",
) -> Recommendation:
    by_model = {model: entry.name for model, entry in winners.items()}
    ranked = [entry for entry in entries if entry.model == winner.model and entry.scores]
    headline = _HEADLINES.get(winner.name, f"Resample with `{winner.name}`.")
    reason, advice = _reason(winner, ranked, referee), _advice(winner, ranked, plan, tuned_for)
    if doubt := _doubt(winner, ranked, referee):
        headline, reason = doubt
        again = may_repeat and plan.compare.repeats < _ENOUGH_REPEATS
        more = f", or `--set compare.repeats={_ENOUGH_REPEATS}`," * again
        advice = f"More rare rows{more} may settle it. Until then, no sampling is simplest."
        advice += "" if plan.rare else _warning(ranked)
    if plan.rare:
        bias = {x.name: shown("mae", x.mean("bias_common"), "+") for x in ranked}
        told = [
            f"{bias[x]} with `{x}`"
            for x in dict.fromkeys(["none", "recipe", winner.name])
            if x in bias
        ]
        reason += f" The bias on common rows is {', '.join(told)}."
    for model, name in by_model.items():
        if name != winner.name:
            reason += f" With {model}, whose best is no better, `{name}` would win."
    is_pasted = winner.name not in BASELINES and winner.candidate.bags == 1
    lines = as_yaml(winner.candidate, plan) if is_pasted else None
    return Recommendation(
        winner.name, winner.model, headline, reason, advice, lines, by_model, doubt is None
    )


def _doubt(
    winner: CandidateResult, ranked: Sequence[CandidateResult], referee: Referee
) -> tuple[str, str] | None:
    """The headline and the reason, where the data cannot tell."""
    if winner.name != "none":
        return None
    metric = referee.metric
    if not any(map(referee.beats_chance, ranked)):
        reason = (
            f"{_score(ranked[0], metric)}, and a guess that ignores the features can expect "
            f"{shown(metric, referee.by_chance.mean())}."
        )
        if metric == "recall" and referee.by_chance.min() == 1:
            reason += " Flagging every row does that: set `costs` or a `budget` instead."
        return "Cannot tell: no candidate clearly beats a constant prediction.", reason
    most, name = _best_case(ranked, referee)
    tuned = next((each for each in ranked if each.name == "threshold"), winner)
    if most <= referee.material and referee.beats_chance(tuned):
        return None
    return "Cannot tell whether resampling helps.", (
        f"{_score(winner, metric)}. No candidate clearly beats it, but the intervals are wide: "
        f"`{name}` could gain as much as {shown(metric, most)}."
    )


def _best_case(ranked: Sequence[CandidateResult], referee: Referee) -> tuple[float, str]:
    """The largest likely gain over the better way to do without sampling, and whose it is."""
    plain = next(each for each in ranked if each.name in _UNSAMPLED)
    gains = ((referee.best_case(x, plain), x.name) for x in ranked if x.name not in _UNSAMPLED)
    return max(gains, default=(0.0, "none"))


def _score(entry: CandidateResult, metric: str) -> str:
    score = entry.deployed(metric).mean()
    return f"With {entry.model}, `{entry.name}` has {metric} {shown(metric, score)}"


def _reason(winner: CandidateResult, ranked: Sequence[CandidateResult], referee: Referee) -> str:
    metric, gain = referee.metric, winner.difference
    score = _score(winner, metric)
    if gain is None:
        most = max(_best_case(ranked, referee)[0], 0)
        if metric in LOWER_IS_BETTER:  # no loss can fall below 0
            most = min(most, winner.deployed(metric).mean())
        reason = f"{score}. No candidate clearly beats it, and resampling is unlikely to gain "
        reason += f"more than {shown(metric, most)}."
        hint = " To judge decisions instead, set `compare.costs`, or `compare.metric` to `f1`."
        return reason + hint * (metric in BLIND_TO_THRESHOLD and "budget" not in metric)
    reason = f"{score} and beats `none` by {shown(metric, abs(gain.mean))}"
    reason += ", more than the noise." if gain.verdict == "better" else "."
    if ranked[0].name != winner.name:
        reason += f" `{ranked[0].name}` ranks first, but "
        clear = ranked[0].difference and ranked[0].difference.verdict == "better"
        reason += "they tie, and this is simpler." if clear else "varies too much between folds."
    return reason


def _advice(
    winner: CandidateResult, ranked: Sequence[CandidateResult], plan: Plan, tuned_for: str
) -> str:
    if winner.name == "recipe":
        return "The recipe needs no change. Its samplers are:"
    if winner.name in ("class_weight", "density_weight"):
        own = winner.candidate.steps[-1].parameters
        if [x.parameters for x in plan.steps if rebalances(x.step)] == [own]:
            return "The recipe needs no change. Train with its weights."
        return (
            f"Put `- reweight: {own['method']}` {where_to_paste(plan)}, and train with the weights."
        )
    if (bags := winner.candidate.bags) > 1:
        given = plan.compare
        aims = {"costs": given.costs, "budget": given.budget, "pos_label": given.positive}
        aims |= {"metric": tuned_for, "beta": given.beta * (tuned_for == "f_beta")}
        aim = "".join(f", {key}={value!r}" for key, value in aims.items() if value)
        return (
            f"Average {bags} models, each fitted to a draw of its own: use `judgement.model`, or "
            f"`bf.RebalancedClassifier(model, {winner.candidate.written}, bags={bags}{aim})`."
        )
    if winner.name not in BASELINES:
        return f"Put this {where_to_paste(plan)}:"
    samplers = samplers_named(plan)
    edit = f"Remove {samplers} from the recipe." if samplers else "The recipe needs no change."
    return edit if plan.rare else edit + _warning(ranked)


def _warning(ranked: Sequence[CandidateResult]) -> str:
    """Sampling moves the threshold, and a reader who drops it must move it by hand."""
    recall = {entry.name: entry.mean("recall") for entry in ranked}
    text = " `balanceflow predict` and `judgement.model` use the tuned threshold."
    if recall.get("recipe", 0) > recall["none"] + 0.01:
        text += (
            " In a model of your own that keeps its usual one, recall would fall from "
            f"{recall['recipe']:.0%} with the sampling to {recall['none']:.0%} without."
        )
    return text
