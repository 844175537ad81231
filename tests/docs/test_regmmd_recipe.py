import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.spatial.distance import cdist

import mmdkit as mk
from docs import pages


def test_the_manual_s_recipe_minimises_the_objective_of_regmmd():
    blocks = pages.blocks(pages.ROOT / "docs" / "coming-from.md")
    names = {"np": np, "mk": mk}
    exec(next(block.code for block in blocks if "theta_hat" in block.code), names)
    X, y, bandwidth, fit = (names[key] for key in ("X", "y", "bdwth_y", "theta_hat"))
    sds = X.std(axis=0, ddof=1)
    weights = np.exp(-cdist(X / sds, X / sds) / names["bdwth_x"])

    def mean_kernel(distance, variance):
        """E exp(−(D / bandwidth)²) for D ~ N(distance, variance)."""
        width = bandwidth**2 + 2 * variance
        return np.exp(-(distance**2) / width) * bandwidth / np.sqrt(width)

    def objective(theta):
        mean, variance = theta[0] + X / sds @ theta[1:3], theta[3] ** 2
        within = mean_kernel(mean[:, None] - mean, 2 * variance)
        return np.sum(weights * (within - 2 * mean_kernel(mean[:, None] - y, variance)))

    best = minimize(objective, [1, 2, 0.5, 1]).x
    assert [fit.intercept_, *fit.coef_ * sds, fit.scale_] == pytest.approx(best, abs=1e-3)
