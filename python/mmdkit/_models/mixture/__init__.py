"""Gaussian mixtures seen through noise, with or without a linear response."""
