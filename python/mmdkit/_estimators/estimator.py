"""Minimum-MMD estimation of a parametric model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._data.dataset import Dataset
from .._data.load import load
from .._data.read import check_measured, column_names
from .._data.rows import PILOT_ROWS, Rows, check_enough_rows
from .._input import (
    Table,
    check_count,
    check_not_rescaled,
    check_same_rows,
    make_rng,
    read_table,
    reject_rows,
)
from .._measurement.measurement import check_pairing
from .._measurement.selection import Selection
from .._resistant.scale import centre_and_scale
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Gaussian, Kernel
from ..kernels._base import check_kernel
from ..models import Model, Simulator
from ..models._univariate import Univariate
from .base import MinimumMMD, has_error_bars, read_features, refuse_error_bars_as_y
from .density_rows import ROUTED, density_rows
from .latent import describe_noise
from .parametric import completion_of, fit_parametric, fixed_objective

_SMOOTHING = 0.2  # of draws, in the rows' spread, where a score needs their density


def _is_conditional(model: Model) -> bool:
    return isinstance(model, Simulator) and model.conditional


def _values(rows: Rows) -> tuple[Floats, ...]:
    return (rows.values.copy(),)


def _covariates_and_values(rows: Rows) -> tuple[Floats, ...]:
    y = rows.values[:, 0] if rows.values.shape[1] == 1 else rows.values
    return rows.covariates.copy(), y.copy()


def _rows(model: Model, noise: Any, X: Table, y: Data, **per_row: Data) -> Rows:
    drawn = X
    if _is_conditional(model):
        if y is None:
            raise ValueError(
                "a conditional model requires y to be passed, but the target y is None"
            )
        reject_rows(
            "X", np.isnan(X.values), "a gap (NaN)", "covariates are exact; drop or fill that row"
        )
        drawn = read_table("y", y, gaps=True)
        check_same_rows(X, drawn)
        drawn = replace(drawn, index=drawn.index if X.index is None else X.index)
    rows = density_rows(noise, drawn, **per_row)
    return rows if drawn is X else replace(rows, covariates=X.values)


def _read(model: Model, noise: Any, X: Data, y: Data = None, **per_row: Data) -> tuple[Table, Rows]:
    table = read_features(X, gaps=True)
    if isinstance(model, Univariate) and table.d != 1:
        raise ValueError(
            f"X has {table.d} columns, but {model!r} describes one; for several, use "
            "MultivariateGaussian, Dirac or a Simulator"
        )
    return table, _rows(model, noise, table, y, **per_row)


@public("mmdkit")
class MMDEstimator(DensityMixin, MinimumMMD):  # type: ignore[misc]
    """Fits a parametric model by minimum MMD, which ignores outliers and needs no likelihood.

    With error bars, the model describes the true values, and is fitted through the noise.

    Parameters
    ----------
    model : Model
        From ``mk.models``. A parameter that has a value there is held fixed.
    noise : str, law, frozen scipy.stats distribution, callable, or a list with one for each column
        The law of the errors, as for `DeconvolutionMixture`.
    noise_pairing : {"auto", "paired", "pooled"}
        Whether the model meets a row with that row's error bar, or with a random row's.
        ``"auto"`` pairs, unless error bars follow the value: then it models that trend. For a
        simulator it always pairs.
    selection : callable, optional
        ``selection(X)`` gives the probability that each measured row of an array is in the sample,
        as under a flux limit. The fit then describes the whole population. A conditional model's
        is called as ``selection(X, y)``.
    kernel : Kernel, optional
        In the data's units. By default it is scaled to a robust pilot fit.
    solver : {"auto", "exact", "sgd"}
        ``"auto"`` takes closed forms, quadrature and finite sums wherever they apply.
    refine : bool
        End with a step under the fitted model's own Fisher kernel: a likelihood in which each row
        counts by its probability of being an inlier. False gives plain convMMD, as does a `kernel`,
        ``solver="sgd"``, or a model or noise law that has no density.
    contamination : "auto" or float
        The share of outliers. At zero a refined fit is maximum likelihood, and a fit with a
        `kernel` is the published estimator.
    max_iter : int
    callback : callable, optional
        Called with a `FitProgress` after each iteration. It stops the fit by returning True.
    verbose : bool, optional
        Show a progress bar. By default one appears, in a terminal or a notebook, after two seconds.
    random_state : int, optional
        Seeds SGD and ``sample``. The exact solver is deterministic.

    Attributes
    ----------
    params_, stderr_ : dict
        By parameter name. A fixed parameter has a standard error of zero.
    model_ : Model
        The model with its parameters at the estimates.
    inlier_fraction_ : float
    outlier_score_, outliers_ : (n,) arrays
        Each row's probability of being an outlier, and whether that exceeds a half.
        None after a fit on Dask arrays of more than 20,000 rows.
    kernel_ : Kernel
    kernel_space_ : {"raw", "log", "scores"}
        What `kernel_` acts on: the data, their logarithms, or their normal scores under the pilot.
    noise_pairing_ : {"paired", "pooled", "trend"}
    refined_ : bool
    solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> X = np.random.default_rng(0).gamma(3.0, 2.0, (5000, 1))
    >>> X[:500] = 100
    >>> fit = mk.MMDEstimator(mk.models.Gamma()).fit(X)
    >>> round(fit.params_["shape"]), round(fit.params_["rate"], 1), round(fit.inlier_fraction_, 1)
    (3, 0.5, 0.9)
    """

    __metadata_request__fit: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED

    def __init__(
        self,
        model: Model,
        *,
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        selection: Callable[..., Any] | None = None,
        kernel: Kernel | None = None,
        solver: str = "auto",
        refine: bool = True,
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool | None = None,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.noise = noise
        self.noise_pairing = noise_pairing
        self.selection = selection
        self.kernel = kernel
        self.solver = solver
        self.refine = refine
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(
        self,
        X: Data,
        y: Data = None,
        *,
        err: Data = None,
        err_cov: Data = None,
        err_plus: Data = None,
        upper: Data = None,
        lower: Data = None,
        sample_weight: Data = None,
        counts: Data = None,
        groups: Data = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, d) array-like, data frame or Dask array
            NaN and masked cells are gaps, which are taken to be missing at random.
        y : (n,) or (n, d) array-like
            Only for a conditional `Simulator`, which describes y given X. Error bars are then y's.
        err : scalar, (n,), (n, d) or (1, d), optional
            Standard deviations of independent errors.
        err_cov : (n, d, d) or (d, d), optional
            Covariances of correlated errors.
        err_plus : like `err`, optional
            The error bars upwards, which makes `err` those downwards. A longer one says that the
            true value is more likely above.
        upper, lower : (n, d) booleans, optional
            The cells that are upper or lower limits. Their error bars may be NaN, which means 0.
        sample_weight : (n,), optional
            Relative weights, such as a survey's. Their scale does not matter.
        counts : (n,), optional
            How many times each row was observed.
        groups : (n,), optional
            Labels of clusters, for standard errors that allow for dependence within each.
        """
        model, given = self.model, err is not None or err_cov is not None
        if not isinstance(model, Model):
            raise TypeError(
                f"model must be a model from mmdkit.models, such as Gaussian(), not {model!r}"
            )
        cells = {
            "err": err,
            "err_cov": err_cov,
            "err_plus": err_plus,
            "upper": upper,
            "lower": lower,
        }
        per_row = cells | {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        if _is_conditional(model):
            per_row["y"] = y
        table, data = load(partial(_read, model, self.noise), X=X, **per_row)
        drawn = Table("y", data.sample.values) if _is_conditional(model) else table
        check_measured(data.sample, column_names(drawn))
        check_enough_rows(data.sample, 2 + len(model._names) - len(model._fixed), repr(model))
        if not _is_conditional(model):
            check_not_rescaled(table.values, data.noisy)
        if not given and not _is_conditional(model):
            refuse_error_bars_as_y(table, y)
        noise = data.sample.noise
        # A limit makes a column noisy too, so with limits the sample's own bars decide.
        if noise is not None and not (noise.bars.sds if data.sample.marks else data.noisy).any():
            data = data.map(lambda rows: replace(rows, noise=None))
        kernel = self.kernel
        if kernel is not None:
            names = None if _is_conditional(model) else table.columns
            values = data.sample.evenly_weighted(2000).values
            kernel = check_kernel("kernel", kernel)._resolve([values], names)
        pairing = check_pairing(self.noise_pairing)
        selection = self._selection(data)
        solve = partial(fit_parametric, model, data, kernel, pairing, selection, given)
        return self._fit(table, solve)

    def _selection(self, data: Dataset) -> Selection | None:
        arguments = _covariates_and_values if _is_conditional(self.model) else _values
        return Selection.read(self.selection, arguments, data)

    def sample(self, n_samples: int = 1, random_state: Seed = None, *, X: Data = None) -> Floats:
        """Draw true values, as (n_samples, d). The seed defaults to the estimator's.

        A conditional model takes `X`, and makes one draw for each of its rows.
        """
        check_is_fitted(self)
        model, n = self.model_, check_count("n_samples", n_samples)
        rng = make_rng(self.random_state if random_state is None else random_state)
        if X is None:
            return np.asarray(model.sample(n, rng))
        if not _is_conditional(model):
            raise ValueError(f"X was given, but {self.model!r} takes no covariates")
        covariates = self._read_new(X).values
        draws = model._simulate(self.params_, covariates, rng)
        return np.array(draws.reshape(len(covariates), -1))

    def score(
        self,
        X: Data,
        y: Data = None,
        *,
        err: Data = None,
        err_cov: Data = None,
        err_plus: Data = None,
        upper: Data = None,
        lower: Data = None,
        sample_weight: Data = None,
    ) -> float:
        """2 E k(Y, x) − E k(Y, Y′) for noisy model draws Y: a constant less the squared MMD.

        The kernel depends on these rows alone, so scores are comparable across models. With
        limits, gaps, asymmetric bars or a selection it is a smoothed log likelihood instead.
        """
        cells = {
            "err": err,
            "err_cov": err_cov,
            "err_plus": err_plus,
            "upper": upper,
            "lower": lower,
        }
        table = self._read_new(X, in_order=any(v is not None for v in cells.values()), gaps=True)
        self._check_error_bars(has_error_bars(cells))
        rows = _rows(self.model_, self.noise, table, y, sample_weight=sample_weight, **cells)
        selection, rows = self._selection(Dataset.of(rows)), rows.tidy()
        spread = centre_and_scale(rows.evenly_weighted(PILOT_ROWS).values)[1]
        if rows.marks is not None or selection is not None:
            completion = completion_of(self.model_, selection, "paired", 0, self.model_._fixed)
            return completion.log_scores(rows, _SMOOTHING * np.sqrt(len(spread)) * spread)
        kernel = Gaussian(0.5 * np.sqrt(len(spread)) * spread)
        terms = fixed_objective(self.model_, rows, kernel, 0).evaluate(np.empty(0))
        return float(2 * terms[1, 0] - terms[0, 0])

    def _summary_details(self) -> list[str]:
        return [f"model {self.model!r}", *describe_noise(self)]

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        names = self._feature_names
        labels: dict[str, Sequence[str | None]] = {}
        for key, value in self.params_.items():
            if np.ndim(value) == 1:
                labels[key] = [f"{key}: {name}" for name in names]
            elif np.ndim(value) == 2:
                labels[key] = [
                    f"{key}: {a}, {b}" if i <= j else None
                    for i, a in enumerate(names)
                    for j, b in enumerate(names)
                ]
        return labels
