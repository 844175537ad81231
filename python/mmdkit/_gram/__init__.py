"""Statistics built on sums over all pairs of rows."""

__all__: list[str] = []
