"""What every model offers."""

from abc import ABC, abstractmethod
from dataclasses import fields, replace
from typing import Any, Self

import numpy as np

from .._input import check_count, make_rng
from .._storage import Stored, public
from .._typing import Floats, Seed

Params = dict[str, Any]


@public("mmdkit.models")
class Model(Stored, ABC):
    """The base class of all models. They are immutable.

    Examples
    --------
    >>> isinstance(mk.models.Gamma(shape=2.0), mk.models.Model)
    True
    """

    def __repr__(self) -> str:
        given = ", ".join(f"{name}={value!r}" for name, value in self._fixed.items())
        return f"{type(self).__name__}({given})"

    @property
    def _names(self) -> list[str]:
        return [field.name for field in fields(self)]  # type: ignore[arg-type]

    @property
    def _fixed(self) -> Params:
        return {name: value for name in self._names if (value := getattr(self, name)) is not None}

    def _at(self, params: Params) -> Self:
        """This model with these parameters held fixed."""
        return replace(self, **params)  # type: ignore[type-var]

    @abstractmethod
    def _draw(self, params: Params, n: int, rng: np.random.Generator) -> Any:
        """(n,) or (n, d)."""

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draw from a model whose parameters are all given, as (n_samples, d).

        Examples
        --------
        >>> mk.models.Gamma(shape=2.0, rate=0.5).sample(3, random_state=0).shape
        (3, 1)
        """
        if free := [name for name in self._names if name not in self._fixed]:
            raise ValueError(f"{self!r} has no value for {', '.join(free)}; give one, or fit it")
        n = check_count("n_samples", n_samples)
        return np.asarray(self._draw(self._fixed, n, make_rng(random_state)), float).reshape(n, -1)
