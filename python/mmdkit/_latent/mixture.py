"""The latent density behind noisy measurements."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from sklearn.base import DensityMixin

from .._fit.base import Fitted, read_features, refuse_error_bars_as_y
from .._fit.control import Control
from .._fit.estimates import Estimates, Named, Report, Scale
from .._fit.rows import Rows, check_enough_rows, make_rows
from .._fit.source import load
from .._input import Table, check_count, check_number, make_rng, read_error_bars
from .._storage import public
from .._typing import Bools, Data, Floats, Seed
from ..noise._measurement import read_noise
from .base import LatentEstimator
from .fit import check_size
from .frame import Frame
from .goodness import GoodnessOfFitResult
from .starts import mixture_start
from .state import Layout, triangle

_ERROR_BARS = {"err": True, "err_cov": True}


def _rows(noise: Any, X: Table, err: Data, err_cov: Data, sample_weight: Data = None) -> Rows:
    bars = read_error_bars(X, err, err_cov)
    return make_rows(X.values, read_noise(noise, bars, X.d, "err or err_cov"), sample_weight, X)


def _read(noise: Any, X: Data, **per_row: Data) -> tuple[Table, Rows]:
    table = read_features(X)
    return table, _rows(noise, table, **per_row)


def _report(frame: Frame, layout: Layout, noise: Floats) -> Report:
    inverse = frame.inverse

    def named(phi: Floats) -> Named:
        latent = layout.from_squared(phi)
        means = latent.means @ inverse.T
        order = np.argsort(means.reshape(-1, layout.n_components, layout.d)[0, :, 0])
        return {
            "weights": latent.weights[..., order],
            "means": means[..., order, :],
            "covariances": inverse @ latent.covariances[..., order, :, :] @ inverse.T,
        }

    cushion = np.where(np.eye(layout.d), inverse**2 @ noise, np.inf)
    scales = {
        "weights": Scale(fraction=True),
        "means": Scale(origin=frame.origin),
        "covariances": Scale(cushion),
    }
    return Report(named, scales)


def _flag_unresolved(estimates: Estimates, swamped: Bools) -> None:
    several = len(estimates.values["weights"]) > 1
    if swamped.any():
        reason = "the noise swamps the signal, so the data give only an upper limit on the spread"
        estimates.unidentified["covariances"] = reason
        for name in ("weights", "means"):
            estimates.flag(name, several and swamped.all(), reason)
    if estimates.errors["weights"].max() > 0.3:
        estimates.unidentified.setdefault("weights", "the data cannot tell the components apart")


@public("mmdkit")
class DeconvolutionMixture(DensityMixin, LatentEstimator):  # type: ignore[misc]
    """A Gaussian mixture for the true values behind noisy measurements, fitted by convMMD.

    The fit minimises the MMD between the data and the mixture with the rows' noise added. It
    ignores outliers, and takes noise of any known law.

    Parameters
    ----------
    n_components : int or "auto"
        ``"auto"`` chooses up to 30, by BIC under a likelihood that allows for outliers.
    noise : str, law, frozen scipy.stats distribution, callable, or a list with one for each column
        The law of the errors, which error bars multiply. ``"gaussian"``, ``"laplace"``,
        ``"uniform"`` and ``mk.noise.StudentT(df)`` have unit variance.
    noise_pairing : {"auto", "paired", "pooled"}
        Whether the model meets a row with that row's error bar, or with a random row's.
        ``"auto"`` pairs, unless error bars follow the value: then it models that trend.
    kernel : Kernel, optional
        In the data's units. By default it is scaled to the components.
    solver : {"auto", "exact", "sgd"}
        ``"auto"`` takes the closed form wherever it applies and is the faster.
    contamination : "auto" or float
        The share of outliers. Zero gives the textbook estimator.
    max_iter : int
    callback : callable, optional
        Called with a `FitProgress` after each iteration. It stops the fit by returning True.
    verbose : bool
        Show a progress bar.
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
    kernel_, solver_, converged_, n_iter_, loss_curve_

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

    __metadata_request__fit: ClassVar = _ERROR_BARS
    __metadata_request__score: ClassVar = _ERROR_BARS

    def fit(
        self,
        X: Data,
        y: Data = None,
        *,
        err: Data = None,
        err_cov: Data = None,
        sample_weight: Data = None,
    ) -> Self:
        """Fit the latent mixture.

        Parameters
        ----------
        X : (n, d) array-like, data frame or Dask array
        y : ignored
        err : scalar, (n,), (n, d) or (1, d), optional
            Standard deviations of independent errors.
        err_cov : (n, d, d) or (d, d), optional
            Covariances of correlated errors.
        sample_weight : (n,), optional
            Whole numbers count repeated rows. Other weights are relative.
        """
        read = partial(_read, self.noise)
        table, source = load(read, X=X, err=err, err_cov=err_cov, sample_weight=sample_weight)
        count = self._asked_components() or 1
        check_enough_rows(source.sample, 2 * count + 1, f"a mixture of {count} component(s)")
        check_size(Layout(count, table.d, table.d, 0))
        given = err is not None or err_cov is not None
        if not given:
            refuse_error_bars_as_y(table, y)

        def solve(control: Control) -> Fitted:
            kernel = self._user_kernel(source, table.columns, np.arange(table.d))
            fit, law, some = self._solve(
                source, lambda rows: [mixture_start(rows)], kernel, _report, control
            )
            _flag_unresolved(fit.estimates, law.swamped(some))
            order = np.argsort(law.latent.means[:, 0] * law.frame.inverse[0, 0])
            law = replace(law, latent=law.latent.take(order))
            return self._fitted(source, fit, law, some, {"_had_error_bars": given})

        return self._fit(table, solve)

    def _noisy_rows(self, X: Data, err: Data, err_cov: Data, sample_weight: Data = None) -> Rows:
        table = self._read_new(X, in_order=err is not None or err_cov is not None)
        self._check_error_bars(err is not None or err_cov is not None)
        return _rows(self.noise, table, err, err_cov, sample_weight)

    def _exact_rows(self, X: Data) -> Rows:
        table = self._read_new(X)
        return make_rows(table.values, None, None, table)

    def score_samples(self, X: Data) -> Floats:
        """The log of the latent density at exact points, as (n,)."""
        return self._law.latent_log_density(self._exact_rows(X))

    def confidence_band(self, X: Data, level: float = 0.95) -> Floats:
        """Pointwise limits of the latent density itself at exact points, as (n, 2).

        The band is symmetric in the density's square root.
        """
        rows, law, estimates = self._exact_rows(X), self._law, self._estimates
        multiplier = estimates.multiplier(check_number("level", level, 0, 1))
        n, d = rows.values.shape
        scores, to_z = law.latent_likelihood(rows).scores(law.latent), law.frame.map
        in_covariance = np.zeros((n, self.n_components_, d, d))
        below, beside = triangle(d)
        in_covariance[..., below, beside] = in_covariance[..., beside, below] = scores[..., 1 + d :]
        parts = (
            scores[..., 0] / self.weights_,
            scores[..., 1 : 1 + d] @ to_z,
            to_z.T @ in_covariance @ to_z,
        )
        gradient = np.hstack([part.reshape(n, -1) for part in parts])  # of the log density
        spread = np.sqrt(np.abs(np.einsum("ij,ij->i", gradient @ estimates.covariance, gradient)))
        factors = np.maximum(1 + np.outer(spread, [-multiplier, multiplier]) / 2, 0) ** 2
        return np.asarray(np.exp(law.latent_log_density(rows))[:, None] * factors)

    def sample(self, n_samples: int = 1, random_state: Seed = None) -> Floats:
        """Draw true values, as (n_samples, d). The seed defaults to the estimator's."""
        rng = make_rng(self.random_state if random_state is None else random_state)
        return self._law.draw(np.empty((check_count("n_samples", n_samples), 0)), rng)

    def denoise(self, X: Data, *, err: Data = None, err_cov: Data = None) -> tuple[Floats, Floats]:
        """The posterior mean and standard deviation of each true value, both (n, d)."""
        return self._law.denoise(self._noisy_rows(X, err, err_cov))

    def score(
        self,
        X: Data,
        y: Data = None,
        *,
        err: Data = None,
        err_cov: Data = None,
        sample_weight: Data = None,
    ) -> float:
        """The mean log density of noisy rows under the noise-convolved mixture.

        One percent of the density is a broad background that depends on X alone, so that
        outliers cannot decide between candidates.
        """
        return self._law.score(self._noisy_rows(X, err, err_cov, sample_weight))

    def goodness_of_fit(
        self,
        X: Data,
        *,
        err: Data = None,
        err_cov: Data = None,
        n_resamples: int = 199,
        n_jobs: int | None = -1,
        random_state: Seed = None,
    ) -> GoodnessOfFitResult:
        """Test whether the noise-convolved mixture describes the data that it was fitted to.

        Outliers count against it; leave out ``outliers_`` to test the rest.
        """
        name = "err" if err_cov is None else "err_cov"

        def refit(replica: Self, rows: Rows) -> None:
            replica.fit(rows.values, **{name: rows.noise and rows.noise.bars.values})

        rows = self._noisy_rows(X, err, err_cov)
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
        to_z = self._law.frame.map.T
        origin = self.means_[0]
        costs = cdist(
            (self.means_ - origin) @ to_z, (replica.means_ - origin) @ to_z, "sqeuclidean"
        )
        order = linear_sum_assignment(costs)[1]
        return {name: value[order] for name, value in super()._matching_values(replica).items()}
