import numpy as np
import pandas as pd
import pytest

import mmdkit as mk
from mmdkit.kernels import Gaussian, Sum

SEEDED = {"n_permutations": 99, "random_state": 0}


def table(rng, n, shares=(1 / 3,) * 3):
    return pd.DataFrame({"site": rng.choice(["a", "b", "c"], n, p=shares), "v": rng.normal(size=n)})


@pytest.mark.parametrize("method", ["exact", "landmarks"])
def test_a_change_of_shares_is_found(rng, method):
    x, y = table(rng, 150), table(rng, 150, (0.15, 0.7, 0.15))
    assert mk.mmd_test(x, y, method=method, **SEEDED).pvalue == 0.01


def test_a_kernel_takes_all_indicators_of_a_column(rng):
    x, y = table(rng, 30), table(rng, 40, (0.5, 0.5, 0))
    coded = [np.c_[t.site.to_numpy()[:, None] == ["a", "b", "c"], t.v] for t in (x, y)]
    kernel = Sum([Gaussian([2.0, 3.0]), Gaussian(1.0, columns="v"), Gaussian(1.0, columns=0)])
    same = Sum([Gaussian([2, 2, 2, 3]), Gaussian(1.0, columns=3), Gaussian(1.0, columns=[0, 1, 2])])
    assert mk.mmd_test(x, y, kernel, **SEEDED).statistic == pytest.approx(mk.mmd2(*coded, same))


def test_booleans_are_the_numbers_that_they_stand_for(rng):
    x, y = (pd.DataFrame({"on": rng.random(40) < 0.3, "v": rng.normal(size=40)}) for _ in "xy")
    numbers = mk.mmd_test(x.astype(float), y.astype(float), **SEEDED)
    assert mk.mmd_test(x, y, **SEEDED).statistic == numbers.statistic


def test_error_bars_leave_categories_alone(rng):
    x, y = table(rng, 150), table(rng, 150, (0.15, 0.7, 0.15))
    y["v"] += rng.normal(size=150)
    assert mk.mmd_test(x, y, y_err=1.0, **SEEDED).pvalue == 0.01
    with pytest.raises(ValueError, match="no numeric column"):
        mk.mmd_test(x.site, y.site, y_err=1.0)


def test_identifiers_are_no_difference(rng):
    x, y = (pd.Series([f"{prefix}{i}" for i in range(200)]) for prefix in "xy")
    assert mk.mmd_test(x, y, **SEEDED).pvalue > 0.05
    assert mk.ReferenceTest(x[:50], **SEEDED).test(y[:50]).pvalue > 0.05


def test_a_batch_may_bring_a_new_level(rng):
    monitor, batch = mk.ReferenceTest(table(rng, 300), **SEEDED), table(rng, 60)
    assert monitor.test(batch[["v", "site"]]).pvalue == monitor.test(batch).pvalue > 0.05
    batch.loc[:30, "site"] = "new"
    assert monitor.test(batch).pvalue == 0.01
