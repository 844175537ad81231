"""Sums of h over blocks of rows. They add up across chunks, shards and workers."""

from collections.abc import Sequence
from typing import Any, TypedDict, cast

import numpy as np

from .. import _core
from .._input import check_count
from .._typing import Floats
from ..kernels import Kernel


class Moments(TypedDict):
    """For K kernels. A block's h is the mean of hᵢⱼ over its pairs of rows."""

    blocks: int
    total: Floats  # (K,) Σ h
    fourth: Floats  # (K,) Σ h⁴
    lagged: Floats  # (K,) Σ h h′, with h′ from the next block
    nonzero: Floats  # (K,) the number of hᵢⱼ ≠ 0
    products: Floats  # (K, K) Σ h hᵀ
    pair_products: Floats  # (K, K) Σ hᵢⱼ hᵢⱼᵀ


class NotFiniteError(ValueError):
    """The core met a NaN or an infinity. The caller, who knows the row numbers, says where."""


def require_finite(*arrays: Floats) -> None:
    if not all(map(_core.stream.all_finite, arrays)):
        raise NotFiniteError


class Summer:
    """Sums the moments of resolved kernels over rows with `d` columns."""

    def __init__(self, kernels: Sequence[Kernel], d: int, block_size: int) -> None:
        self._native = [kernel._native(d) for kernel in kernels]
        self._block_size = block_size

    def __call__(
        self, x: Floats, y: Floats, scaling: Floats | None = None
    ) -> tuple[Moments, Floats]:
        """The moments of the whole blocks, and the serial sums that `scaling` asks for."""
        sums = _core.stream.sum_moments(self._native, x, y, self._block_size, scaling)
        if sums is None:
            raise NotFiniteError
        return sums


def check_block_size(block_size: object) -> int:
    return check_count("block_size", block_size, 2, _core.stream.MAX_BLOCK_SIZE)


def add_moments(first: Moments | None, second: Moments) -> Moments:
    if first is None:
        return second
    others = cast(dict[str, Any], second)
    return cast(Moments, {name: value + others[name] for name, value in first.items()})


def covariance_of(moments: Moments) -> Floats:
    """The sample covariance of h across blocks; NaN for a single block."""
    blocks, total = moments["blocks"], moments["total"]
    if blocks < 2:
        return np.full_like(moments["products"], np.nan)
    covariance = (moments["products"] - np.outer(total, total) / blocks) / (blocks - 1)
    # What is left of a constant h is rounding error.
    varies = np.diag(covariance) > 1e-12 * np.diag(moments["products"]) / blocks
    return np.asarray(covariance * np.outer(varies, varies))
