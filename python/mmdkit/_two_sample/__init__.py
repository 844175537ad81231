"""Permutation tests."""

__all__: list[str] = []
