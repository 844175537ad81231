import pytest
from sklearn.utils.estimator_checks import parametrize_with_checks

import mmdkit as mk


def plane(params, X):
    """The checks' regression table has ten columns, of which the fifth matters."""
    return params["level"] + params["slope"] * X[:, min(4, X.shape[1] - 1)]


@pytest.mark.filterwarnings("ignore::UserWarning")  # the checks fit pure noise
@parametrize_with_checks([mk.CurveRegressor(plane, {"level": 0.0, "slope": 1.0})])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
