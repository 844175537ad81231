"""Type aliases."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.intp]
Bools: TypeAlias = NDArray[np.bool_]
# Whatever a user holds: an array-like, a data frame, a table or a column.
Data: TypeAlias = Any
Seed: TypeAlias = int | np.random.RandomState | np.random.Generator | None
