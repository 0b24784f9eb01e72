"""Samplers as a scikit-learn estimator."""

from balanceflow.estimators.resampler import Resampler, ResamplerNote

__all__ = ["Resampler", "ResamplerNote"]
