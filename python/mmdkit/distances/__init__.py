"""Distances between laws on the line."""
