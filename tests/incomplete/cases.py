"""A line and a Gaussian, as published tables hold them."""

import numpy as np

COVARIANCE = np.array([[1.0, 0.7], [0.7, 1.0]])


def line(seed=0, n=1500):
    """y = 1 + 2x + N(0, 0.5²), measured with errors of 0.4 and 0.5."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=n)
    y = 1 + 2 * x + rng.normal(0, 0.5, n)
    return rng, (x + rng.normal(0, 0.4, n))[:, None], y + rng.normal(0, 0.5, n)


def cloud(seed=0, n=1500):
    rng = np.random.default_rng(seed)
    return rng, rng.multivariate_normal([0, 0], COVARIANCE, n) + rng.normal(0, 0.4, (n, 2))


BARS = {"x_err": 0.4, "y_err": 0.5}


def censored_line(seed=0, n=1500):
    """With 40% upper limits on y."""
    _, X, y = line(seed, n)
    return {"X": X, "y": np.maximum(y, 0.45), "y_upper": y < 0.45, **BARS}


def split_errors(rng, size, down, up):
    """Measured less true values, for a true value that is more likely above."""
    return np.where(rng.random(size) < up / (up + down), -up, down) * np.abs(rng.normal(size=size))


def above_zero(X, y=None):
    return (X[:, 0] if y is None else y) > 0


def assert_recovered(fit, largest_error, **truth):
    """Within 3.5 standard errors, which may not be large."""
    for name, value in truth.items():
        error = getattr(fit, f"{name}_stderr_")
        assert np.all(np.abs(getattr(fit, f"{name}_") - value) < 3.5 * error), name
        assert np.max(error) < largest_error, name
