"""Samplers as a scikit-learn estimator."""

from balanceflow.estimators.notes import ResamplerNote
from balanceflow.estimators.resampler import Resampler

__all__ = ["Resampler", "ResamplerNote"]
