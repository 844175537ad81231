"""Minimum-MMD estimation, regression and classification."""

__all__: list[str] = []
