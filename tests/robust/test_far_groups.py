import numpy as np
import pytest

from mmdkit._resistant.far_groups import FarGroups


@pytest.mark.parametrize("count", [1, 20, 120])
@pytest.mark.parametrize("column", range(3))
def test_a_code_is_cut_off_in_any_kind_of_column(count, column, rng):
    X = np.column_stack([rng.normal(size=400), rng.integers(5, size=400), rng.random(400) < 0.1])
    X[:count, column] = -99
    np.testing.assert_array_equal(FarGroups.among(X)(X), np.arange(400) < count)


def test_a_group_that_no_single_column_shows(rng):
    X = rng.normal(size=(300, 1)) + 0.1 * rng.normal(size=(300, 2))
    X[:45] = [1, -1] + 0.05 * rng.normal(size=(45, 2))
    np.testing.assert_array_equal(FarGroups.among(X)(X), np.arange(300) < 45)


def test_long_tails_keep_their_say(rng):
    samples = np.exp(rng.normal(size=(60, 300, 1)) * 1.5)
    assert np.mean([FarGroups.among(X)(X).any() for X in samples]) <= 0.1


def test_a_far_level_of_a_factor_joins_and_a_code_does_not(rng):
    level = np.arange(300) < 30
    X = np.column_stack([rng.normal(size=300) + 40 * level, level])
    X[-10:, 0] = -99
    np.testing.assert_array_equal(FarGroups.among(X)(X), X[:, 0] == -99)
