"""A curve of the user's through noisy covariates: a covariate law and a response."""
