"""Robust logistic regression by minimum MMD."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import special
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from .._dask import is_dask_array
from .._data.rows import Rows
from .._input import Table, check_same_rows, make_rng, read_labels, read_vector
from .._models.glm.families import Logistic
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Kernel
from .intervals import ClassifierIntervals
from .linear_predictor import ROUTED, response_rows


def _read_labels(y: Data) -> Any:
    """An (n,) array of the user's own labels."""
    if y is None:
        raise ValueError("this estimator requires y to be passed, but the target y is None")
    labels, _ = read_labels("y", y)
    if labels.dtype.kind in "fc":
        read_vector("y", labels)  # refuses infinite and complex values
    return column_or_1d(labels, warn=True)


def _classes(labels: Any) -> Any:
    check_classification_targets(labels)
    classes = np.unique(labels)
    if len(classes) != 2:
        only = "Only binary classification is supported. " if len(classes) > 2 else ""
        raise ValueError(f"{only}y has {len(classes)} class(es), and logistic regression needs two")
    return classes


def _chance_against(eta: Floats) -> Floats:
    return np.asarray(special.expit(-eta))


def _rows(positive: Any, table: Table, y: Data, **weights: Data) -> Rows:
    labels, rows = read_labels("y", y)
    check_same_rows(table, rows)
    values = np.reshape(labels == positive, (-1, 1)).astype(float)
    return response_rows(values, table, **weights)


@public("mmdkit")
class MMDClassifier(ClassifierMixin, ClassifierIntervals):  # type: ignore[misc]
    """Binary logistic regression that ignores mislabelled rows, at leverage points too.

    Parameters
    ----------
    fit_intercept : bool, default True
        False holds the intercept at zero.
    noise : str, law, frozen scipy.stats distribution, callable, or a list with one for each column
        The law of the errors that `x_err` scales, as for `DeconvolutionMixture`.
    kernel_x : Kernel, optional
        A kernel on the covariates, which gives the estimator θ̂ of Alquier & Gerber (2024).
        Without one, this is their θ̃.
    kernel : Kernel, optional
        On the class, coded 0 and 1. Any kernel gives the Brier score. By default rows are also
        weighted, for efficiency and against leverage.
    solver, contamination, max_iter, callback, verbose, random_state
        As for `MMDEstimator`.

    Attributes
    ----------
    classes_ : (2,) array
    coef_ : (p,) array
    intercept_ : float
        Of the log odds of ``classes_[1]``.
    coef_stderr_, intercept_stderr_
        Infinite for a parameter that the data do not determine, as when X separates the classes.
    inlier_fraction_, outlier_score_, outliers_
        As for `MMDEstimator`. A row is an outlier if its label is very unlikely, or if it is
        remote and was set aside.
    kernel_, kernel_x_, solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(2000, 1))
    >>> y = 2 * X[:, 0] + rng.logistic(size=2000) > 0
    >>> X[:200], y[:200] = 6, False
    >>> mk.MMDClassifier().fit(X, y).coef_.round()
    array([2.])
    """

    __metadata_request__decision_function: ClassVar = ROUTED
    __metadata_request__predict_proba: ClassVar = ROUTED
    __metadata_request__predict_log_proba: ClassVar = ROUTED

    def __init__(
        self,
        *,
        fit_intercept: bool = True,
        noise: Any = "gaussian",
        kernel_x: Kernel | None = None,
        kernel: Kernel | None = None,
        solver: str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.fit_intercept = fit_intercept
        self.noise = noise
        self.kernel_x = kernel_x
        self.kernel = kernel
        self.solver = solver
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(
        self,
        X: Data,
        y: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
        sample_weight: Data = None,
        counts: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit the regression.

        Parameters
        ----------
        X : (n, p) array-like, data frame or Dask array
        y : (n,) array-like
            Labels of two classes.
        x_err : scalar, (n,), (n, p) or (1, p), optional
            Standard deviations of the errors in X. A column of zeros is exact. The others' true
            values follow a Gaussian mixture that is fitted too, and they may have gaps.
        x_err_plus, x_upper, x_lower : optional
            Asymmetric error bars and limits, as for `ErrorsInVariablesRegressor`.
        offset : (n,) array-like or float, optional
            Added to the log odds. Later calls then need one too.
        sample_weight : (n,), optional
            Relative weights, such as a survey's. Their scale does not matter.
        counts : (n,), optional
            How many times each row was observed.
        groups : (n,), optional
            Labels of clusters, for standard errors that allow for dependence within each.
        """
        classes = _classes(_read_labels(np.asarray(np.unique(y)) if is_dask_array(y) else y))
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        table, data = self._load(
            partial(_rows, classes[1]),
            X=X,
            y=y,
            offset=offset,
            sample_weight=sample_weight,
            counts=counts,
            groups=groups,
            **cells,
        )
        if np.ptp(data.sample.values[:, -1]) == 0:
            raise ValueError("y has 1 class among the rows that have weight; it needs two")
        return self._fit_family(Logistic(), 1.0, table, data, classes_=classes)

    def decision_function(
        self,
        X: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> Floats:
        """The log odds of ``classes_[1]``, as (n,).

        Without `x_err`, X holds true values. With it, X holds measurements, and the probabilities
        are averaged over their true values. So it is for the other methods that predict.
        """
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        if all(value is None for value in cells.values()):
            return self._eta(X, offset)
        yes, no = (
            self._expected(side, X, offset, cells) for side in (special.expit, _chance_against)
        )
        return np.asarray(np.log(yes + 1e-300) - np.log(no + 1e-300))

    def predict_proba(
        self,
        X: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> Floats:
        """The probability of each class, as (n, 2)."""
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        return np.asarray(
            special.expit(np.outer(self.decision_function(X, offset=offset, **cells), [-1, 1]))
        )

    def predict_log_proba(
        self,
        X: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> Floats:
        """The logarithm of `predict_proba`."""
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        return np.asarray(
            special.log_expit(np.outer(self.decision_function(X, offset=offset, **cells), [-1, 1]))
        )

    def predict(
        self,
        X: Data,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> Any:
        """The likelier class of each row."""
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        likelier = self.decision_function(X, offset=offset, **cells) > 0
        return self.classes_[likelier.astype(np.intp)]

    def score(
        self,
        X: Data,
        y: Data,
        sample_weight: Data = None,
        *,
        x_err: Data = None,
        x_err_plus: Data = None,
        x_upper: Data = None,
        x_lower: Data = None,
        offset: Data = None,
    ) -> float:
        """The share of rows whose class is predicted."""
        cells = {"x_err": x_err, "x_err_plus": x_err_plus, "x_upper": x_upper, "x_lower": x_lower}
        predicted, labels = self.predict(X, offset=offset, **cells), _read_labels(y)
        weights = _rows(
            self.classes_[1], self._read_new(X, gaps=True), y, sample_weight=sample_weight
        ).weights
        return float(accuracy_score(labels, predicted, sample_weight=weights))

    def sample(self, X: Data, random_state: Seed = None, *, offset: Data = None) -> Any:
        """Draw one label for each row of X. The seed defaults to the estimator's."""
        eta = self._eta(X, offset)
        rng = make_rng(self.random_state if random_state is None else random_state)
        return self.classes_[(eta > rng.logistic(size=len(eta))).astype(np.intp)]
