import pickle

import numpy as np
import pytest
from sklearn.base import clone

from tests.storage.examples import FIXTURES
from tests.storage.fits import results

VERSION_1 = pickle.loads((FIXTURES / "fits" / "version1.pickle").read_bytes())


@pytest.mark.parametrize("name", VERSION_1)
def test_a_stored_fit_keeps_its_estimates_intervals_and_predictions(name):
    stored, arguments, expected = VERSION_1[name]
    fit = pickle.loads(stored)
    assert (fit.noise_pairing_ == "trend") == ("trend" in name)
    assert not fit.refined_ and "rows" in fit.summary()
    found = results(fit, arguments)
    for key, value in expected.items():
        np.testing.assert_allclose(found[key], value, rtol=1e-6, atol=1e-7, err_msg=key)


@pytest.mark.parametrize("name", [name for name in VERSION_1 if "trend" not in name])
def test_plain_convmmd_is_the_released_estimator(name):
    stored, arguments, expected = VERSION_1[name]
    for key, limits in clone(pickle.loads(stored)).fit(**arguments).conf_int().items():
        stderr = np.diff(expected[key]) / 4
        assert (np.abs(limits - expected[key]) < 0.25 * stderr).all(), key


def test_a_stored_fit_with_a_trend_can_be_tested_and_resampled():
    stored, arguments, _ = VERSION_1["line, trend"]
    fit, options = pickle.loads(stored), {"n_jobs": 1, "random_state": 0, **arguments}
    assert fit.goodness_of_fit(n_resamples=9, **options).pvalue > 0.1
    assert fit.bootstrap(n_resamples=12, **options).stderr["coef"] == pytest.approx(
        fit.coef_stderr_, rel=0.6
    )
