"""What every estimator shares: rows, robust starts, both solvers and inference."""
