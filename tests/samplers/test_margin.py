from unittest.mock import patch

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.svm import SVC

import balanceflow as bf
from balanceflow.samplers import borderline, margin


@pytest.mark.parametrize("rare_first", [False, True])
def test_chunking_finds_the_support_vectors_of_one_whole_fit(rare_first):
    X, y = make_classification(9000, 8, n_informative=5, weights=[0.97], flip_y=0, random_state=0)
    order = np.argsort(-y, kind="stable") if rare_first else np.arange(len(y))
    X, y = X[order], y[order]
    whole = set(SVC().fit(X - X.mean(axis=0), y).support_)
    found, fitted, fit = set(), [], SVC.fit

    def watched(data, c):
        found.update(rows := margin.support_vectors(data, c))
        return rows

    def counted(svm, matrix, labels):
        fitted.append(len(matrix))
        return fit(svm, matrix, labels)

    with patch.object(borderline, "support_vectors", watched), patch.object(SVC, "fit", counted):
        bf.Resampler(["svm_smote"], distance="raw").fit_resample(X, y)
    assert max(fitted) < len(y) / 3
    # The solver stops within a tolerance, which can move a row that lies right on the margin.
    assert len(found ^ whole) <= len(whole) // 100


@pytest.mark.parametrize("offset", [0, 300, 1e5])
def test_decisions_are_the_svms_own(offset):
    X, y = make_classification(3000, 8, n_informative=5, weights=[0.9], random_state=0)
    X += offset
    svm = SVC(gamma=0.05).fit(X[:500], y[:500])
    np.testing.assert_allclose(margin.decisions(svm, X), svm.decision_function(X), atol=1e-4)
