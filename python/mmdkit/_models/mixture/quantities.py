"""A mixture's and a line's parameters in the data's units."""

import numpy as np

from ..._data.coordinates import Coordinates
from ..._engine.estimates import Jacobian, Named, Quantities, Scale, differences
from ..._typing import Bools, Floats
from .parameters import Parametrisation


def mixture_quantities(
    coordinates: Coordinates, shape: Parametrisation, noise: Floats
) -> Quantities:
    """Components are ordered by their first column's mean."""
    inverse, count, d = coordinates.inverse, shape.n_components, shape.d
    own = slice(count - 1, shape.line_begin)

    def moments(components: Floats) -> Floats:
        covariances = inverse @ shape.covariances(components[..., d:]) @ inverse.T
        return np.concatenate(
            [components[..., :d] @ inverse.T, covariances.reshape(*covariances.shape[:-2], -1)], -1
        )

    def parts(phi: Floats) -> tuple[Floats, Floats]:
        odds = np.append(0, phi[: count - 1])
        weights = np.exp(odds - odds.max())
        return weights / weights.sum(), phi[own].reshape(count, -1)

    def named(phi: Floats) -> Named:
        weights, components = parts(phi)
        order = np.argsort(components[:, 0])
        found = moments(components[order])
        return {
            "weights": weights[order],
            "means": found[:, :d],
            "covariances": found[:, d:].reshape(-1, d, d),
        }

    def jacobian(phi: Floats, units: Floats) -> Jacobian:
        weights, components = parts(phi)
        order = np.argsort(components[:, 0])
        of_weights = (np.diag(weights) - np.outer(weights, weights))[order, 1:]
        of_moments = differences(moments, components, units[own].reshape(count, -1))[order]

        def times(matrix: Floats) -> Floats:
            columns = matrix.shape[1]
            rest, out = (
                matrix[own].reshape(count, -1, columns)[order],
                np.empty((count * (1 + d + d * d), columns)),
            )
            out[:count] = of_weights @ matrix[: count - 1]
            np.matmul(
                of_moments[:, :d], rest, out=out[count : count * (1 + d)].reshape(count, d, columns)
            )
            np.matmul(
                of_moments[:, d:], rest, out=out[count * (1 + d) :].reshape(count, d * d, columns)
            )
            return out

        return times

    scales = {
        "weights": Scale(fraction=True),
        "means": Scale(origin=coordinates.origin),
        "covariances": Scale(np.where(np.eye(d), inverse**2 @ noise, np.inf)),
    }
    return Quantities(named, scales, jacobian)


def pivot(noisy: Bools, coordinates: Coordinates) -> Floats:
    """The point in X that the coordinates are centred on."""
    point = np.empty(len(noisy))
    point[noisy], point[~noisy] = coordinates.origin[:-1], coordinates.centre
    return point


def line_quantities(
    noisy: Bools,
    coordinates: Coordinates,
    shape: Parametrisation,
    noise: Floats,
    constant: Floats | None = None,
) -> Quantities:
    """`noisy` tells X's noisy columns from its exact ones. If X @ `constant` is one, those
    columns take the intercept over."""
    m, to_z, centre = shape.m, coordinates.map, pivot(noisy, coordinates)
    y_scale = 1 / to_z[m, m]

    def named(phi: Floats) -> Named:
        mixture = shape.from_squared(phi)
        slopes = (mixture.line[..., 1:-1] @ to_z[:m, :m] - to_z[m, :m]) * y_scale
        # Exact covariates move y directly, and through the noisy ones.
        effects = coordinates.shift + coordinates.inverse @ mixture.shift
        direct = effects[..., m, :] - (slopes[..., None, :] @ effects[..., :m, :])[..., 0, :]
        coef = np.empty((*phi.shape[:-1], len(noisy)))
        coef[..., noisy], coef[..., ~noisy] = slopes, direct @ coordinates.basis.T
        height = mixture.line[..., 0] * y_scale
        intercept = height - coef @ centre
        if constant is not None:
            coef += (intercept + coordinates.origin[m])[..., None] * constant
            intercept = 0 * intercept
        return {
            "intercept": intercept,
            "coef": coef,
            "scatter": mixture.line[..., -1] * y_scale**2,
            "_height": height,  # of the line at the pivot
        }

    level = Scale(origin=coordinates.origin[m])
    scatter = Scale(log_offset=noise[m] * y_scale**2, root=True)
    return Quantities(
        named,
        {"intercept": level if constant is None else Scale(), "scatter": scatter, "_height": level},
    )
