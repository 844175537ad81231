import numpy as np
import pytest

import mmdkit as mk


def test_pairs_are_read_row_by_row(rng):
    roots = rng.normal(size=(5, 4, 4))
    expected = roots @ roots.transpose(0, 2, 1)
    sds = np.sqrt(np.einsum("njj->nj", expected))
    pairs = [(0, 1), (0, 2), (0, 3), (1, 2), (1, 3), (2, 3)]
    correlations = np.transpose([expected[:, i, j] / sds[:, i] / sds[:, j] for i, j in pairs])
    assert mk.noise.covariances(sds, correlations) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("err", "correlations", "message"),
    [([[1, 1, 1]], [0], "3 pair"), ([[1, -1]], [0], "negative"), ([[1, 1]], [2], "beyond")],
)
def test_bad_input_is_named(err, correlations, message):
    with pytest.raises(ValueError, match=message):
        mk.noise.covariances(err, correlations)
