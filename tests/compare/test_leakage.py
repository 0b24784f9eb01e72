import numpy as np
import pandas as pd
import pytest
from support import mixed_table

import balanceflow as bf

QUICK = {"models": ["logistic"], "candidates": {}, "folds": 3}


def noise(rows=525, rare=25, seed=0):
    table = pd.DataFrame(np.random.default_rng(seed).normal(size=(rows, 8))).add_prefix("x")
    return table.assign(y=np.where(np.arange(rows) < rare, "yes", "no"))


def visits():
    """Five nearly equal visits a patient, and a diagnosis that no feature foretells."""
    patients = noise(200, 50).assign(patient=[f"P{n}" for n in range(200)])
    table = patients.loc[patients.index.repeat(5)].reset_index(drop=True)
    return table.assign(x0=table.x0 + np.random.default_rng(1).normal(0, 0.01, len(table)))


def judge(project, table, steps, carry=(), **compare):
    recipe = project.write(table, steps, carry=list(carry), compare=QUICK | compare)
    return bf.judge(recipe, jobs=1)


def aucs(judgement):
    return [each.mean("roc_auc") for each in judgement.entries]


def test_on_pure_noise_every_candidate_scores_a_half(project):
    compare = {"candidates": None, "models": ["knn", "tree"], "folds": 5}
    judgement = judge(project, noise(1050, 50), ["scale", "smote", "tomek"], **compare)
    assert len(judgement.entries) == 18
    assert aucs(judgement) == pytest.approx([0.5] * 18, abs=0.1)
    assert judgement.recommendation.candidate == "none"


def test_scoring_a_balanced_file_of_the_same_noise_would_mislead(project):
    balanced = project.run(noise(1050, 50), ["smote"]).train
    with pytest.raises(bf.DataError, match="after SMOTE"):
        judge(project, balanced, [])
    assert min(aucs(judge(project, balanced, [{"split": {"group": "none"}}], models=["knn"]))) > 0.9


def test_a_class_that_follows_a_formula_is_not_taken_for_blends(project):
    rng = np.random.default_rng(0)
    amount, y = rng.lognormal(5, 1, 2000), np.arange(2000) % 5 == 0
    paid = np.where(y, 0, rng.uniform(0.1, 1, 2000) * amount)
    table = pd.DataFrame({"amount": amount, "paid": paid, "vat": amount / 5, "gross": amount * 1.2})
    assert len(project.run(table.round(2).assign(y=y), ["split"]).test) == 400


def test_a_group_split_keeps_repeated_patients_from_flattering_the_scores(project):
    grouped = judge(project, visits(), [{"split": {"group": "patient"}}, "smote"], models=["knn"])
    assert max(aucs(grouped)) < 0.62
    assert not any("share their" in note for note in grouped.notes)

    for steps in ["split"], []:
        assert max(aucs(judge(project, visits(), steps, models=["knn"]))) < 0.62

    loose = judge(project, visits(), [{"split": {"group": "none"}}], ["patient"], models=["knn"])
    assert min(aucs(loose)) > 0.85
    assert any("- split: {group: patient}" in note for note in loose.notes)


def test_a_file_that_was_over_sampled_scores_no_better_than_its_noise(project):
    copied = project.run(noise(600, 100), ["random_over"]).train.assign(id=range(1000))
    assert max(aucs(judge(project, copied, [], models=["tree"]))) < 0.6
    loose = judge(project, copied, [{"split": {"group": "none"}}], models=["tree"])
    assert max(aucs(loose)) > 0.7
    assert any("have a copy in another fold" in note for note in loose.notes)


def test_the_test_rows_have_no_effect(project):
    table, steps = mixed_table(), ["split", "impute", "scale", "smote"]
    held = table.id.isin(project.run(table, steps).test.id)
    before = judge(project, table, steps).as_json()
    table.loc[held, ["amount", "score"]] = 1e6
    assert judge(project, table, steps).as_json() == before
    assert sum(before["classes"].values()) == (~held).sum()


def test_carried_columns_are_no_inputs(project):
    table = noise(600, 150)
    table["answer"] = (table.y == "yes").astype(float)
    assert max(aucs(judge(project, table, ["smote"], carry=["answer"]))) < 0.62
    assert min(aucs(judge(project, table, ["smote"]))) == 1
