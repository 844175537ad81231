"""Parametric laws on the line."""
