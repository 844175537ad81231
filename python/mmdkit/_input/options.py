"""Checks scalar options and seeds."""

import math
import numbers
from collections.abc import Collection

import numpy as np

from .._typing import Seed


def check_choice(name: str, value: object, choices: Collection[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {list(choices)}, not {value!r}")
    return value


def check_count(name: str, value: object, minimum: int = 1, maximum: int | None = None) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be an integer, not {value!r}")
    count = int(value)
    if count < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {count}")
    if maximum is not None and count > maximum:
        raise ValueError(f"{name} must be at most {maximum:,}, not {count:,}")
    return count


def check_number(name: str, value: object, low: float = -math.inf, high: float = math.inf) -> float:
    """A real number strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise ValueError(f"{name} must be a number, not {value!r}")
    if not low < float(value) < high:
        raise ValueError(f"{name} must lie strictly between {low:g} and {high:g}, not {value!r}")
    return float(value)


def make_rng(random_state: Seed) -> np.random.Generator:
    """Follows scikit-learn, except that None leaves NumPy's global generator alone."""
    if isinstance(random_state, np.random.RandomState):
        return np.random.default_rng(random_state.randint(2**32, size=4, dtype=np.uint32))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return np.random.default_rng(random_state)
    return np.random.default_rng(check_count("random_state", random_state, minimum=0))


def draw_seed(rng: np.random.Generator) -> int:
    """A seed for the core's generator."""
    return int(rng.integers(2**63))
