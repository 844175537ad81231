"""Minimum-MMD estimation of a parametric model."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from .._fit.base import Fitted, MinimumMMD, read_features, refuse_error_bars_as_y
from .._fit.control import Control
from .._fit.pairing import check_pairing
from .._fit.problem import Objective
from .._fit.robust import centre_and_scale
from .._fit.rows import Rows, check_enough_rows, make_rows
from .._fit.source import Source, load
from .._input import (
    Table,
    check_count,
    check_same_rows,
    draw_seed,
    make_rng,
    read_error_bars,
    read_table,
)
from .._storage import public
from .._typing import Data, Floats, Seed
from ..kernels import Gaussian, Kernel
from ..kernels._base import check_kernel
from ..models import Model, Simulator
from ..models._base import Params
from ..models._univariate import Univariate
from ..noise._measurement import read_noise
from .common import PILOT_ROWS, Outcome, Settings, without_zero_noise
from .multivariate import fit_multivariate, multivariate_objective
from .outliers import from_density, from_normal_scores
from .simulation import fit_simulator, simulator_objective
from .univariate import fit_univariate, surprise, univariate_objective

_ERROR_BARS = {"err": True, "err_cov": True}


def _is_conditional(model: Model) -> bool:
    return isinstance(model, Simulator) and model.conditional


def _rows(
    model: Model, noise: Any, X: Table, y: Data, err: Data, err_cov: Data, sample_weight: Data
) -> Rows:
    drawn = X
    if _is_conditional(model):
        if y is None:
            raise ValueError(
                "a conditional model requires y to be passed, but the target y is None"
            )
        drawn = read_table("y", y)
        check_same_rows(X, drawn)
    bars = read_error_bars(drawn, err, err_cov)
    measurement = read_noise(noise, bars, drawn.d, "err or err_cov")
    rows = make_rows(drawn.values, measurement, sample_weight, X)
    return rows if drawn is X else replace(rows, covariates=X.values)


def _read(model: Model, noise: Any, X: Data, y: Data = None, **per_row: Data) -> tuple[Table, Rows]:
    table = read_features(X)
    if isinstance(model, Univariate) and table.d != 1:
        raise ValueError(
            f"X has {table.d} columns, but {model!r} describes one; for several, use "
            "MultivariateGaussian, Dirac or a Simulator"
        )
    return table, _rows(model, noise, table, y, **per_row)


def _routines(model: Model) -> tuple[Callable[..., Outcome], Callable[..., Objective]]:
    """How to fit a model, and how to get its objective once its parameters are all fixed."""
    if isinstance(model, Univariate):
        return fit_univariate, univariate_objective
    if isinstance(model, Simulator):
        return fit_simulator, simulator_objective
    return fit_multivariate, multivariate_objective


def _fixed_at(model: Model, params: Params) -> Model:
    """An estimate may have reached the edge of its range, which a model does not take."""
    if isinstance(model, Univariate):
        edges = (name for name, link in model._links.items() if link == "sd")
        params = params | {name: max(params[name], 1e-100) for name in edges}
    return model._at(params)


def _outlier_scores(model: Model, stderr: Params, rows: Rows, kernel: Kernel, seed: int) -> Floats:
    """For a model whose parameters are all fixed, and the fit's kernel."""
    if isinstance(model, Univariate) and rows.noise is None:
        return from_normal_scores(surprise(model, stderr, rows), rows)
    # The model's density, smoothed by a part of the fit's kernel.
    d = rows.values.shape[1]
    matrix, term = max(kernel._parts(d), key=lambda part: part.term.inverse_bandwidth.sum())
    to_kernel = term.inverse_bandwidth[:, None] * (np.eye(d) if matrix is None else matrix)
    shrink = 1.0 if isinstance(model, Simulator) and d > 1 else 0.5 / np.sqrt(d)
    widths = shrink / np.maximum(np.linalg.norm(to_kernel, axis=0), 1e-100)
    objective = _routines(model)[1](model, rows, Gaussian(widths), seed)
    smoothed = objective.row_terms(np.empty(0))[:, 1, 0]
    return from_density(smoothed, rows, widths)


def _solve(
    model: Model, source: Source, settings: Settings, had_error_bars: bool, control: Control
) -> Fitted:
    outcome = _routines(model)[0](model, source, settings, control)
    estimates = outcome.estimates
    params = {name: estimates.value(name) for name in estimates.names}
    stderr = {name: estimates.stderr(name) for name in estimates.names}
    params |= {
        name: value
        for name, value in model._fixed.items()
        if np.ndim(params[name]) == np.ndim(value) == 0
    }
    params |= {name: round(params[name]) for name in getattr(model, "_integers", ())}
    fitted, scores = _fixed_at(model, params), None
    if source.rows is not None:
        seed = 0 if outcome.solution.solver == "exact" else settings.seed
        scores = _outlier_scores(fitted, stderr, source.rows, outcome.kernel, seed)
    attributes = {
        "params_": params,
        "stderr_": stderr,
        "model_": fitted,
        "noise_pairing_": outcome.pairing,
        "_had_error_bars": had_error_bars,
    }
    return outcome.fitted(source, scores, attributes)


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
    kernel : Kernel, optional
        In the data's units. By default it is scaled to a robust pilot fit.
    solver : {"auto", "exact", "sgd"}
        ``"auto"`` takes closed forms, quadrature and finite sums wherever they apply.
    contamination : "auto" or float
        The share of outliers. Zero, with a `kernel`, gives the textbook estimator.
    max_iter : int
    callback : callable, optional
        Called with a `FitProgress` after each iteration. It stops the fit by returning True.
    verbose : bool
        Show a progress bar.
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
    solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> X = np.random.default_rng(0).gamma(3.0, 2.0, (5000, 1))
    >>> X[:500] = 100
    >>> fit = mk.MMDEstimator(mk.models.Gamma()).fit(X)
    >>> round(fit.params_["shape"]), round(fit.params_["rate"], 1), round(fit.inlier_fraction_, 1)
    (3, 0.5, 0.9)
    """

    __metadata_request__fit: ClassVar = _ERROR_BARS
    __metadata_request__score: ClassVar = _ERROR_BARS

    def __init__(
        self,
        model: Model,
        *,
        noise: Any = "gaussian",
        noise_pairing: str = "auto",
        kernel: Kernel | None = None,
        solver: str = "auto",
        contamination: float | str = "auto",
        max_iter: int = 1000,
        callback: Callable[[Any], object] | None = None,
        verbose: bool = False,
        random_state: Seed = None,
    ) -> None:
        self.model = model
        self.noise = noise
        self.noise_pairing = noise_pairing
        self.kernel = kernel
        self.solver = solver
        self.contamination = contamination
        self.max_iter = max_iter
        self.callback = callback
        self.verbose = verbose
        self.random_state = random_state

    def fit(
        self,
        X: Data,
        y: Data = None,
        *,
        err: Data = None,
        err_cov: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : (n, d) array-like, data frame or Dask array
        y : (n,) or (n, d) array-like
            Only for a conditional `Simulator`, which describes y given X. Error bars are then y's.
        err : scalar, (n,), (n, d) or (1, d), optional
            Standard deviations of independent errors.
        err_cov : (n, d, d) or (d, d), optional
            Covariances of correlated errors.
        sample_weight : (n,), optional
            Whole numbers count repeated rows. Other weights are relative.
        """
        model, given = self.model, err is not None or err_cov is not None
        if not isinstance(model, Model):
            raise TypeError(
                f"model must be a model from mmdkit.models, such as Gaussian(), not {model!r}"
            )
        per_row = {"err": err, "err_cov": err_cov, "sample_weight": sample_weight}
        if _is_conditional(model):
            per_row["y"] = y
        table, source = load(partial(_read, model, self.noise), X=X, **per_row)
        check_enough_rows(source.sample, 2 + len(model._names) - len(model._fixed), repr(model))
        if not given and not _is_conditional(model):
            refuse_error_bars_as_y(table, y)
        source, kernel = without_zero_noise(source), self.kernel
        if kernel is not None:
            names = None if _is_conditional(model) else table.columns
            some = source.sample.evenly_weighted(2000).values
            kernel = check_kernel("kernel", kernel)._resolve([some], names)
        seed = draw_seed(make_rng(self.random_state))
        settings = Settings(kernel, check_pairing(self.noise_pairing), seed)

        return self._fit(table, partial(_solve, model, source, settings, given))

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
        sample_weight: Data = None,
    ) -> float:
        """2 E k(Y, x) − E k(Y, Y′) for noisy model draws Y: a constant less the squared MMD.

        The kernel depends on these rows alone, so scores are comparable across models.
        """
        table = self._read_new(X, in_order=err is not None or err_cov is not None)
        self._check_error_bars(err is not None or err_cov is not None)
        rows = _rows(self.model_, self.noise, table, y, err, err_cov, sample_weight).tidy()
        spread = centre_and_scale(rows.evenly_weighted(PILOT_ROWS).values)[1]
        kernel = Gaussian(0.5 * np.sqrt(len(spread)) * spread)
        terms = _routines(self.model_)[1](self.model_, rows, kernel, 0).evaluate(np.empty(0))
        return float(2 * terms[1, 0] - terms[0, 0])

    def _summary_details(self) -> list[str]:
        details = [f"model {self.model!r}"]
        if self._had_error_bars:
            details.append(f"noise {self.noise!r}, {self.noise_pairing_}")
        if self.outliers_ is not None:
            details.append(f"{self.outliers_.sum():,} rows flagged as outliers")
        return details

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
