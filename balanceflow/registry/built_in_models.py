"""scikit-learn's classifiers, offered as a plugin would. Parameters keep their names there."""

from __future__ import annotations

from typing import Annotated, Any

import balanceflow as bf

Depth = Annotated[int | None, bf.Param("Most levels of a tree.", minimum=1)]
Leaf = Annotated[int, bf.Param("Fewest rows in a leaf.", minimum=1)]
Trees = Annotated[int, bf.Param("Number of trees.", minimum=1)]


@bf.model()
def logistic(
    rows: int, *, C: Annotated[float, bf.Param("Inverse of the penalty.", above=0)] = 1.0
) -> Any:
    """Logistic regression."""
    from sklearn.linear_model import LogisticRegression

    return LogisticRegression(C=C, max_iter=1000)


@bf.model(takes="categories")
def boosting(
    rows: int,
    *,
    max_iter: Trees = 100,
    learning_rate: Annotated[float, bf.Param("Weight of each tree.", above=0)] = 0.1,
    max_leaf_nodes: Annotated[int, bf.Param("Most leaves of a tree.", minimum=2)] = 31,
    max_depth: Depth = None,
    min_samples_leaf: Leaf = 20,
    # Without a penalty the fit diverges on very rare classes, and any sampler looks good.
    l2_regularization: Annotated[float, bf.Param("Penalty on leaf values.", minimum=0)] = 1.0,
) -> Any:
    """Histogram gradient boosting."""
    from sklearn.ensemble import HistGradientBoostingClassifier

    return HistGradientBoostingClassifier(
        max_iter=max_iter,
        learning_rate=learning_rate,
        max_leaf_nodes=max_leaf_nodes,
        max_depth=max_depth,
        min_samples_leaf=min_samples_leaf,
        l2_regularization=l2_regularization,
        early_stopping=False,  # it would switch itself on at 10,000 rows: for some candidates only
    )


@bf.model()
def forest(
    rows: int, *, n_estimators: Trees = 100, max_depth: Depth = None, min_samples_leaf: Leaf = 1
) -> Any:
    """A random forest."""
    from sklearn.ensemble import RandomForestClassifier

    return RandomForestClassifier(
        n_estimators, max_depth=max_depth, min_samples_leaf=min_samples_leaf
    )


@bf.model()
def tree(rows: int, *, max_depth: Depth = None, min_samples_leaf: Leaf = 1) -> Any:
    """One decision tree."""
    from sklearn.tree import DecisionTreeClassifier

    return DecisionTreeClassifier(max_depth=max_depth, min_samples_leaf=min_samples_leaf)


@bf.model()
def knn(
    rows: int, *, n_neighbors: Annotated[int, bf.Param("Neighbours that vote.", minimum=1)] = 5
) -> Any:
    """A vote of the nearest neighbours."""
    from sklearn.neighbors import KNeighborsClassifier

    return KNeighborsClassifier(min(n_neighbors, rows))


@bf.hookimpl
def balanceflow_models() -> list[bf.Step]:
    return [logistic, boosting, forest, tree, knn]
