"""Generalised linear models whose covariates are measured with error."""
