"""How much each row counts, given its error bar."""

from dataclasses import dataclass

import numpy as np

from .._typing import Floats
from .kernel import FitKernel
from .state import Latent


@dataclass(frozen=True)
class Emphasis:
    """Row weights that depend on error bars alone, so that precise rows count as they should.

    For the location of one Gaussian of variance v under a kernel of variance h, a row's best
    weight is its curvature over the variance of its gradient. These are those weights.
    """

    latent: Floats  # (d,): a typical component's variance
    least: Floats  # (d,): a floor on v, lest a few rows with tiny error bars take over
    kernel: Floats  # (d,)
    directions: slice  # the columns whose location matters

    def __call__(self, noise: Floats) -> Floats:
        """From error variances in z, (n, d)."""
        v = np.maximum(self.latent + noise, self.least)
        h, capped = self.kernel, np.minimum(v, 10 * self.kernel)
        ratio = (h + 3 * capped) / (h + 2 * capped)
        heights = np.sqrt((1 + capped / h) * ratio).prod(axis=1)
        return np.asarray(heights * (ratio * h / v)[:, self.directions].mean(axis=1))

    @classmethod
    def choose(cls, latent: Latent, noise: Floats, floor: Floats, kernel: FitKernel) -> "Emphasis":
        variances = np.einsum("kjj->kj", latent.joint()[1]) + floor
        typical = np.exp(latent.weights @ np.log(variances + noise.min(axis=0))) - noise.min(axis=0)
        least = typical + np.sort(noise, axis=0)[len(noise) // 10]
        widths = np.exp(np.log(kernel.variances).mean(axis=0))
        return cls(typical, least, widths, slice(-1, None) if latent.line.size else slice(None))
