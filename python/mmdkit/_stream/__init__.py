"""Tests whose cost is linear in the number of rows."""

__all__: list[str] = []
