"""The figures, against scikit-learn alone."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import MissingIndicator, SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import PredefinedSplit, cross_validate
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from support import mixed_table

import balanceflow as bf
from balanceflow.compare.metrics import scores
from balanceflow.recipe.compare_keys import METRICS, MODELS

NUMBERS = ["amount", "score", "age", "flag"]
THREE = (("a", 200), ("b", 60), ("c", 40))


def pipeline(model):
    columns = make_column_transformer(
        (make_pipeline(StandardScaler(), SimpleImputer()), NUMBERS),
        (MissingIndicator(), ["score"]),
        (OneHotEncoder(handle_unknown="ignore"), ["region"]),
    )
    return make_pipeline(columns, model)


def oracle(y, chances, predicted, positive):
    labels = list(range(chances.shape[1]))
    average = "macro" if positive is None else "binary"
    sides = [(y == k, chances[:, k]) for k in (labels if positive is None else [positive])]
    if positive is not None:
        y, predicted = y == positive, predicted == positive
    recalls = sk.recall_score(y, predicted, average=None)
    return {
        "average_precision": np.mean([sk.average_precision_score(*side) for side in sides]),
        "roc_auc": np.mean([sk.roc_auc_score(*side) for side in sides]),
        "brier": np.mean([sk.brier_score_loss(*side) for side in sides]),
        "f1": sk.f1_score(y, predicted, average=average),
        "recall": sk.recall_score(y, predicted, average=average),
        "precision": sk.precision_score(y, predicted, average=average, zero_division=0),
        "mcc": sk.matthews_corrcoef(y, predicted),
        "balanced_accuracy": sk.balanced_accuracy_score(y, predicted),
        "g_mean": recalls.prod() ** (1 / len(recalls)),
    }


def entry(judgement, name, model="logistic"):
    return next(x for x in judgement.of_model(model) if x.name == name)


def exported(project, fold):
    return [
        pd.read_parquet(project.folder / "cv" / f"fold_{fold + 1}_{side}.parquet")
        for side in ("train", "validation")
    ]


def judged_and_exported(project, table, steps, **compare):
    export = {"export": {"folds": "cv", "format": "parquet"}}
    project.run(table, [*steps, export], compare={"candidates": {}, "folds": 3, **compare})
    return bf.judge(project.recipe, jobs=1)


@given(st.integers(2, 4), st.booleans(), st.integers(0, 10**6))
def test_every_metric_agrees_with_scikit_learn(classes, averaged, seed):
    rng = np.random.default_rng(seed)
    y = np.r_[np.arange(classes), rng.integers(classes, size=12)]
    chances = rng.dirichlet(np.ones(classes), len(y)).round(1)
    predicted = rng.integers(rng.integers(1, classes + 1), size=len(y))
    positive = None if averaged else int(rng.integers(classes))
    expected = oracle(y, chances, predicted, positive)
    assert scores(y, chances, predicted, positive) == pytest.approx(expected)
    assert set(expected) == set(METRICS)


@pytest.mark.parametrize(
    ("counts", "positive", "code"),
    [((("no", 240), ("yes", 60)), None, 1), (THREE, None, None), (THREE, "b", 1)],
)
def test_the_recipes_scores_are_those_of_a_pipeline_on_the_exported_folds(
    project, counts, positive, code
):
    judgement = judged_and_exported(
        project,
        mixed_table(counts),
        ["split", "smote", "tomek"],
        models=["logistic", "knn"],
        positive=positive,
    )
    models = {"logistic": LogisticRegression(max_iter=1000), "knn": KNeighborsClassifier()}
    for fold in range(3):
        train, held = exported(project, fold)
        for name, model in models.items():
            chances = pipeline(model).fit(train, train.y).predict_proba(held)
            y = pd.factorize(held.y, sort=True)[0]
            assert entry(judgement, "recipe", name).scores[fold].metrics == pytest.approx(
                oracle(y, chances, chances.argmax(axis=1), code), abs=1e-4
            )


def test_the_baselines_are_those_of_cross_validate(project):
    table = mixed_table((("no", 240), ("yes", 60)))
    judgement = judged_and_exported(project, table, [], models=["logistic", "boosting"])
    folds = PredefinedSplit(sum(k * table.id.isin(exported(project, k)[1].id) for k in range(3)))
    rows = table[[*NUMBERS, "region"]].astype({"region": "category"})
    for name, weights in {"none": None, "class_weight": "balanced"}.items():
        models = {
            "logistic": pipeline(LogisticRegression(max_iter=1000, class_weight=weights)),
            "boosting": HistGradientBoostingClassifier(l2_regularization=1, class_weight=weights),
        }
        for model, estimator in models.items():
            found = cross_validate(estimator, rows, table.y == "yes", cv=folds, scoring="roc_auc")
            assert entry(judgement, name, model).values("roc_auc") == pytest.approx(
                found["test_score"], abs=1e-4 if model == "logistic" else 5e-3
            )


def test_every_model_learns_from_gaps_categories_and_wild_scales(project):
    table = mixed_table((("no", 150), ("yes", 50)))
    table["signal"] = np.where(table.y == "yes", 1e200, -1e200) * (1 + table.age / 100)
    table["timestamp"] = 1.7e9 + table.age * 1e6
    table.loc[3, "amount"], table["empty"], table["same"] = np.inf, np.nan, 1
    compare = {"models": list(MODELS), "candidates": {}, "folds": 2}
    judgement = bf.judge(project.write(table, [], compare=compare), jobs=1)
    assert len(judgement.entries) == 3 * len(MODELS)
    assert all(each.mean("roc_auc") > 0.95 for each in judgement.entries)


def test_weights_and_thresholds_raise_recall_for_knn_and_several_classes(project):
    steps = [{"generate": {"rows": 1500, "shares": [0.9, 0.06, 0.04], "separation": 1.5}}]
    compare = {"models": ["knn", "logistic"], "candidates": {}, "metric": "balanced_accuracy"}
    judgement = bf.judge(project.write(None, steps, compare=compare), jobs=1)
    for model in ("knn", "logistic"):
        none = entry(judgement, "none", model)
        for name in ("class_weight", "threshold"):
            assert entry(judgement, name, model).mean("recall") > none.mean("recall") + 0.05
        moved = entry(judgement, "threshold", model)
        assert (moved.values("roc_auc") == none.values("roc_auc")).all()
    assert "to the power" in judgement.recommendation.advice


def test_the_threshold_is_tuned_without_the_rows_that_it_is_scored_on(project):
    table = mixed_table((("no", 240), ("yes", 60)))
    before = judged_and_exported(project, table, [], models=["logistic"], metric="f1")
    table.loc[table.id.isin(exported(project, 0)[1].id), "amount"] += 25
    after = judged_and_exported(project, table, [], models=["logistic"], metric="f1")
    one, other = (entry(each, "threshold").scores for each in (before, after))
    assert one[0].setting == other[0].setting
    assert one[0].metrics != other[0].metrics
    assert one[1].setting != other[1].setting
