import numpy as np
import pytest

from mmdkit._input import check_choice, check_count, check_number, draw_seed, make_rng


@pytest.mark.parametrize("value", [True, 2.0, "2", None, 0, 2**70])
def test_bad_counts(value):
    with pytest.raises(ValueError, match=r"^n must be"):
        check_count("n", value, maximum=2**63)


@pytest.mark.parametrize("value", [True, "0.5", None, 0, 1, np.nan])
def test_bad_numbers(value):
    with pytest.raises(ValueError, match=r"^level must"):
        check_number("level", value, 0, 1)


def test_bad_choice():
    with pytest.raises(ValueError, match=r"solver must be one of \['exact'\]"):
        check_choice("solver", ["exact"], ["exact"])


@pytest.mark.parametrize("make", [int, np.uint8, np.random.RandomState, np.random.default_rng])
def test_zero_is_a_seed(make):
    first, again, other = (draw_seed(make_rng(make(seed))) for seed in (0, 0, 1))
    assert first == again != other
