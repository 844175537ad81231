"""Rows in memory or in Dask blocks, and the coordinates that a fit sees them in."""
