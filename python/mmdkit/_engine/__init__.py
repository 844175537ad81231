"""The one driver of all fits, with its losses, solvers, standard errors and results."""
