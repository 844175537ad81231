"""Marginal and conditional mixtures, with their estimates' covariance by the delta method."""

from dataclasses import replace

import numpy as np
from scipy import sparse, special

from ..._data.coordinates import Coordinates, clip_far
from ..._engine.estimates import Estimates
from ..._typing import Floats, Ints
from .fitted import TINY, FittedMixture
from .likelihood import NoisyMixture
from .parameters import Mixture

_LEAST_WEIGHT = 1e-100  # keeps the log odds of a component that is far from the condition finite


def _section(
    weights: Floats, means: Floats, covariances: Floats, kept: Ints, given: Ints, values: Floats
) -> tuple[dict[str, Floats], sparse.csr_array]:
    """The law of the columns a = `kept` where b = `given` has these values v, and its derivative.

    With P = Σ_bb⁻¹, u = P (v − μ_b) and A = [I, −Σ_ab P], a component has weight ∝ w N(v; μ_b,
    Σ_bb), mean μ_a + Σ_ab u and covariance A Σ Aᵀ. Their differentials are, in turn,
    d log w + u·dμ + tr((u uᵀ − P) dΣ) / 2 before normalising, A (dμ + dΣ u), and A dΣ Aᵀ.
    """
    (count, d), identity = means.shape, np.eye(means.shape[1])
    block, onto = covariances[:, given][:, :, given], identity[given]
    precisions = onto.T @ np.linalg.inv(block) @ onto
    gaps = clip_far(values - means[:, given]) @ onto
    pulls = np.einsum("kij,kj->ki", precisions, gaps)
    maps = (identity - covariances @ precisions)[:, kept]
    logs = np.log(weights) - (np.sum(pulls * gaps, axis=1) + np.linalg.slogdet(block)[1]) / 2
    shares = np.maximum(special.softmax(logs), _LEAST_WEIGHT)
    found = {
        "weights": shares,
        "means": (means + np.einsum("kij,kj->ki", covariances, pulls))[:, kept],
        "covariances": maps @ covariances @ maps.transpose(0, 2, 1),
    }

    def each(blocks: Floats, columns: int) -> sparse.csr_array:
        return sparse.csr_array(sparse.block_diag(list(blocks.reshape(count, -1, columns))))

    softmax = sparse.csr_array(np.diag(shares) - np.outer(shares, shares))
    in_covariances = (pulls[:, :, None] * pulls[:, None, :] - precisions) / 2
    parts = each(1 / weights, 1), each(pulls, d), each(in_covariances, d * d)
    jacobian = sparse.block_array(
        [
            [softmax @ part for part in parts],
            [None, each(maps, d), each(np.einsum("kai,kj->kaij", maps, pulls), d * d)],
            [None, None, each(np.einsum("kai,kbj->kabij", maps, maps), d * d)],
        ]
    )
    return found, sparse.csr_array(jacobian)


def section(
    fitted: FittedMixture, estimates: Estimates, kept: Ints, given: Ints, values: Floats
) -> tuple[FittedMixture, Estimates]:
    """The mixture of the `kept` columns where the `given` ones have these true values.

    Other columns are integrated out. Components keep their order.
    """
    old, scales = fitted.law.coordinates, estimates.scales
    weights, means, covariances = estimates.values.values()
    origin = np.asarray(scales["means"].origin)  # which those means are taken from
    covariances = covariances + TINY * old.inverse @ old.inverse.T
    found, jacobian = _section(
        np.maximum(weights, _LEAST_WEIGHT),
        means,
        covariances,
        kept,
        given,
        values - origin[given],
    )
    covariance = np.asarray(jacobian @ (jacobian @ estimates.covariance).T)
    unknown = np.concatenate([np.isinf(error).ravel() for error in estimates.errors.values()])
    errors = np.where(abs(jacobian) @ unknown > 0, np.inf, np.sqrt(np.abs(np.diag(covariance))))
    offsets = np.asarray(scales["covariances"].log_offset)[np.ix_(kept, kept)]
    scales = scales | {
        "means": replace(scales["means"], origin=origin[kept]),
        "covariances": replace(scales["covariances"], log_offset=offsets),
    }
    new = Estimates(found, {}, scales, covariance, estimates.dof, dict(estimates.unidentified))
    for name, value in found.items():
        new.errors[name] = errors[new.positions(name)].reshape(value.shape)

    sizes = np.linalg.norm(old.inverse[kept], axis=1)
    coordinates = Coordinates.without_covariates(
        origin[kept], np.diag(1 / sizes), old.resolution[kept]
    )
    standard = found["means"] / sizes, found["covariances"] / np.outer(sizes, sizes)
    mixture = Mixture(found["weights"], *standard, np.empty(0), coordinates.shift)
    law = NoisyMixture(coordinates, mixture, np.ones(len(kept)))
    return FittedMixture(law, fitted.extent[:, kept]), new
