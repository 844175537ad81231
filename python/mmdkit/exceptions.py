"""Warnings that fits give. Non-convergence is scikit-learn's ``ConvergenceWarning``."""

__all__ = ["IdentificationWarning", "InlierFractionWarning"]


class IdentificationWarning(UserWarning):
    """The data do not determine a parameter, whose standard error is then infinite."""


class InlierFractionWarning(UserWarning):
    """The fit describes only part of the data: many outliers, or too small a model."""
