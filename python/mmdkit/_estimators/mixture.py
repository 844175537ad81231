"""The latent density behind noisy measurements."""

from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import DensityMixin

from .._data.load import load
from .._data.read import check_measured, column_names
from .._data.rows import Rows, check_enough_rows
from .._engine.control import Control
from .._engine.estimates import Estimates
from .._input import Table, check_count, check_not_rescaled, check_number, make_rng
from .._measurement.selection import Selection
from .._models.mixture.fitted import FittedMixture
from .._models.mixture.model import MixtureModel
from .._models.mixture.parameters import Parametrisation
from .._models.mixture.quantities import mixture_quantities
from .._models.mixture.search import check_size
from .._models.mixture.stages import Request
from .._models.mixture.starts import mixture_start
from .._storage import public
from .._typing import Data, Floats, Ints, Seed
from .base import Fitted, has_error_bars, read_features, refuse_error_bars_as_y
from .density_rows import ROUTED, density_rows
from .goodness import GoodnessOfFitResult
from .sections import Sections


def _read(noise: Any, X: Data, **per_row: Data) -> tuple[Table, Rows]:
    table = read_features(X, gaps=True)
    return table, density_rows(noise, table, **per_row)


def _flag_unresolved(estimates: Estimates, model: MixtureModel, fitted: FittedMixture) -> None:
    swamped = fitted.swamped(model.subset)
    several = len(estimates.values["weights"]) > 1
    if swamped.any():
        reason = "the noise swamps the signal, so the data give only an upper limit on the spread"
        estimates.unidentified["covariances"] = reason
        for name in ("weights", "means"):
            estimates.flag(name, several and swamped.all(), reason)
    if estimates.errors["weights"].max() > 0.3:
        estimates.unidentified.setdefault("weights", "the data cannot tell the components apart")


@public("mmdkit")
class DeconvolutionMixture(DensityMixin, Sections):  # type: ignore[misc]
    """A Gaussian mixture for the true values behind noisy measurements.

    The mixture, with the rows' noise added, is matched to the data. The fit ignores outliers, and
    takes noise of any known law.

    Parameters
    ----------
    n_components : int or "auto"
        ``"auto"`` chooses up to 200, by BIC under a likelihood that allows for outliers.
    noise : str, law, frozen scipy.stats distribution, callable, or a list with one for each column
        The law of the errors, which error bars multiply. ``"gaussian"``, ``"laplace"``,
        ``"uniform"`` and ``mk.noise.StudentT(df)`` have unit variance.
    noise_pairing : {"auto", "paired", "pooled"}
        Whether the model meets a row with that row's error bar, or with a random row's.
        ``"auto"`` pairs, unless error bars follow the value: then it models that trend.
    selection : callable, optional
        ``selection(X)`` gives the probability that each measured row of an array is in the sample,
        as under a flux limit. The fit then describes the whole population.
    kernel : Kernel, optional
        In the data's units. By default it is scaled to the components.
    solver : {"auto", "exact", "sgd"}
        ``"auto"`` takes the closed form wherever it applies and is the faster.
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
    weights_, means_, covariances_ : (K,), (K, d) and (K, d, d) arrays
        Ordered by the first column's mean.
    weights_stderr_, means_stderr_, covariances_stderr_ : arrays
    n_components_ : int
    inlier_fraction_ : float
    outlier_score_, outliers_ : (n,) arrays
        Each row's probability of being an outlier, and whether that exceeds a half.
        None after a fit on Dask arrays of more than 20,000 rows.
    noise_pairing_ : {"paired", "pooled", "trend"}
    refined_ : bool
    kernel_ : Kernel
        That of plain convMMD at this fit.
    solver_, converged_, n_iter_, loss_curve_

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> true = rng.choice([-2.0, 2.0], 2000) + 0.3 * rng.normal(size=2000)
    >>> err = rng.uniform(0.3, 1.2, 2000)
    >>> X = (true + err * rng.normal(size=2000))[:, None]
    >>> mk.DeconvolutionMixture().fit(X, err=err).means_.round()
    array([[-2.],
           [ 2.]])
    """

    __metadata_request__fit: ClassVar = ROUTED
    __metadata_request__score: ClassVar = ROUTED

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
        """Fit the latent mixture.

        Parameters
        ----------
        X : (n, d) array-like, data frame or Dask array
            NaN and masked cells are gaps, which are taken to be missing at random.
        y : ignored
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
        cells = {
            "err": err,
            "err_cov": err_cov,
            "err_plus": err_plus,
            "upper": upper,
            "lower": lower,
        }
        weights = {"sample_weight": sample_weight, "counts": counts, "groups": groups}
        table, data = load(partial(_read, self.noise), X=X, **cells, **weights)
        check_measured(data.sample, column_names(table))
        check_not_rescaled(table.values, data.noisy)
        count = self._asked_components() or 1
        check_enough_rows(data.sample, 2 * count + 1, f"a mixture of {count} component(s)")
        check_size(Parametrisation(count, table.d, table.d, 0))
        given = has_error_bars(cells)
        if not given:
            refuse_error_bars_as_y(table, y)

        def solve(control: Control) -> Fitted:
            kernel = self._user_kernel(data, table.columns, np.arange(table.d))
            return self._solve(
                data,
                lambda rows: [mixture_start(rows)],
                kernel,
                mixture_quantities,
                _flag_unresolved,
                Request(
                    self._asked_components(),
                    Selection.read(self.selection, self._selection_arguments, data),
                ),
                control,
                _had_error_bars=given,
            )

        return self._fit(table, solve)

    def _rows(
        self, X: Data, cells: dict[str, Data], *, measured: bool, sample_weight: Data = None
    ) -> Rows:
        """Unless they must be `measured`, rows without error bars hold true values."""
        table = self._read_new(X, in_order=any(v is not None for v in cells.values()), gaps=True)
        given = has_error_bars(cells)
        self._check_error_bars(given or not measured)
        return density_rows(
            self.noise if given or measured else "gaussian", table, sample_weight, **cells
        )

    def score_samples(self, X: Data, *, err: Data = None, **cells: Data) -> Floats:
        """The log density of each row, as (n,).

        Without error bars, X holds true values and this is the latent density. With them it is the
        noisy density: that of the mixture with the row's own noise added.
        """
        rows = self._rows(X, {"err": err, **cells}, measured=False)
        return self._law.log_density(rows, sharp=True)

    def predict_proba(self, X: Data, *, err: Data = None, **cells: Data) -> Floats:
        """Each row's probability of belonging to each component, as (n, K).

        It is wₖ fₖ(x) / Σⱼ wⱼ fⱼ(x), where fₖ is the density of component k with the row's noise
        added. Without error bars, X holds true values. Rows are taken to be inliers, so these sum
        to 1; multiply by ``1 - outlier_score_`` to allow for outliers.
        """
        rows = self._rows(X, {"err": err, **cells}, measured=False)
        return self._law.memberships(rows)

    def predict(self, X: Data, *, err: Data = None, **cells: Data) -> Ints:
        """Each row's likeliest component under `predict_proba`, as (n,)."""
        return np.asarray(self.predict_proba(X, err=err, **cells).argmax(axis=1))

    def confidence_band(self, X: Data, level: float = 0.95) -> Floats:
        """Pointwise limits of the latent density itself at exact points, as (n, 2).

        In one or two columns, it allows for structure that was too faint for ``"auto"`` to give a
        component of its own.
        """
        return self._density_band(self._read_new(X).values, level)[1]

    def _density_band(self, points: Floats, level: float) -> tuple[Floats, Floats]:
        """The latent density, and its limits."""
        estimates = self._estimates
        multiplier = estimates.multiplier(check_number("level", level, 0, 1))
        density, gradient = self._law.density_gradient(points)
        variance = np.abs(np.einsum("ij,ij->i", gradient @ estimates.covariance, gradient))
        change, doubt = self._law.bent(points)
        reach = change[:, None] + np.outer(np.sqrt(variance + doubt), [-multiplier, multiplier])
        own = multiplier * np.sqrt(variance)
        reach = np.column_stack([np.minimum(reach[:, 0], -own), np.maximum(reach[:, 1], own)])
        factors = np.maximum(1 + reach / 2, 0) ** 2
        return density, density[:, None] * factors

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draw true values, as (n_samples, d). The seed defaults to the estimator's."""
        rng = make_rng(self.random_state if random_state is None else random_state)
        return self._law.draw(np.empty((check_count("n_samples", n_samples), 0)), rng)

    def denoise(self, X: Data, *, err: Data = None, **cells: Data) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of each true value, both (n, d).

        A row that the mixture does not describe keeps its measurement and its error bar.
        """
        return self._law.denoise(self._rows(X, {"err": err, **cells}, measured=True))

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
        """The mean log density of noisy rows under the noise-convolved mixture.

        One percent of the density is a broad background that depends on the fit's data alone, so
        that outliers cannot decide between candidates.
        """
        cells = {
            "err": err,
            "err_cov": err_cov,
            "err_plus": err_plus,
            "upper": upper,
            "lower": lower,
        }
        return self._mean_log_density(
            self._rows(X, cells, measured=True, sample_weight=sample_weight)
        )

    def goodness_of_fit(
        self,
        X: Data,
        *,
        err: Data = None,
        n_resamples: int = 199,
        n_jobs: int | None = -1,
        random_state: Seed = None,
        **cells: Data,
    ) -> GoodnessOfFitResult:
        """Test whether the noise-convolved mixture describes the data that it was fitted to.

        Outliers count against it; leave out ``outliers_`` to test the rest.
        """
        name = "err" if cells.get("err_cov") is None else "err_cov"

        def refit(replica: Self, rows: Rows) -> None:
            replica.fit(rows.values, **{name: rows.noise and rows.noise.bars.values})

        rows = self._rows(X, {"err": err, **cells}, measured=True)
        return self._goodness_of_fit(rows, refit, n_resamples, n_jobs, random_state)

    def _summary_labels(self) -> dict[str, Sequence[str | None]]:
        names, components = self._feature_names, range(self.n_components_)
        return {
            "weights": [f"weight {k}" for k in components],
            "means": [f"mean {k}: {name}" for k in components for name in names],
            "covariances": [
                f"variance {k}: {a}" if i == j else f"covariance {k}: {a}, {b}" if i < j else None
                for k in components
                for i, a in enumerate(names)
                for j, b in enumerate(names)
            ],
        }

    def _matching_values(self, replica: Self) -> dict[str, Any]:
        to_z = self._law.law.coordinates.map.T
        origin = self.means_[0]
        costs = cdist(
            (self.means_ - origin) @ to_z, (replica.means_ - origin) @ to_z, "sqeuclidean"
        )
        order = linear_sum_assignment(costs)[1]
        return {name: value[order] for name, value in super()._matching_values(replica).items()}
