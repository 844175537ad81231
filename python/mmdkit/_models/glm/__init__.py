"""Generalised linear models with exact covariates."""
