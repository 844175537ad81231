"""Plots of two-sample tests."""

import numpy as np
from matplotlib.axes import Axes
from scipy.special import softmax

from .._estimators import GoodnessOfFitResult
from .._input import check_count, check_number
from .._stream import LinearMMDResult
from .._stream.candidates import label_kernels
from .._two_sample import BandwidthProfile, MMDTestResult
from . import _style as style


def null_distribution(
    result: MMDTestResult | GoodnessOfFitResult, *, ax: Axes | None = None
) -> Axes:
    """A test's null distribution, with the observed statistic.

    A statistic far beyond the null distribution is marked at the edge, with its value.

    Parameters
    ----------
    result : MMDTestResult or GoodnessOfFitResult
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> ax = mk.plot.null_distribution(mk.mmd_test(x, y + 0.5, random_state=0))
    """
    if not isinstance(result, GoodnessOfFitResult):
        style.check_type("result", result, MMDTestResult, "a result of mmd_test or goodness_of_fit")
    null, observed = result.null_distribution, result.statistic
    view = style.limits(null)
    width = view[1] - view[0]
    shown = float(np.clip(observed, view[0] - width, view[1] + width))
    ax = style.axes(ax)
    text = f"null distribution ({len(null):,} draws)"
    ax.stairs(
        *style.histogram(null, view, len(null)), fill=True, color=style.GREY, alpha=0.5, label=text
    )
    text = f"observed {observed:.3g}, p = {result.pvalue:.2g}"
    if shown == observed:
        ax.axvline(observed, ymax=0.8, color=style.RED, lw=2, label=text)
    else:
        marker, text = ">" if observed > shown else "<", f"{text} (beyond the axis)"
        ax.plot(
            shown,
            0.1,
            marker,
            color=style.RED,
            ms=10,
            transform=ax.get_xaxis_transform(),
            label=text,
        )
    ax.set_xlim(min(view[0], shown - 0.05 * width), max(view[1], shown + 0.05 * width))
    return style.finish(ax, "statistic", "density", "upper right")


def kernel_weights(
    result: LinearMMDResult | MMDTestResult, *, most: int = 20, ax: Axes | None = None
) -> Axes:
    """The weight that a test gave each of its kernels.

    For `mmd_test` this is each kernel's share of the log-mean-exp that combines them.

    Parameters
    ----------
    result : LinearMMDResult or MMDTestResult
    most : int, default 20
        With more kernels than this, only the heaviest are shown.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 4000, 3))
    >>> result = mk.linear_mmd_test(x, y + [0, 1, 0], "columns", random_state=0)
    >>> ax = mk.plot.kernel_weights(result)
    """
    if isinstance(result, MMDTestResult):
        weights, labels = softmax(result.scores), label_kernels(result.kernels, None)
    else:
        style.check_type(
            "result", result, LinearMMDResult, "a result of linear_mmd_test or mmd_test"
        )
        weights, labels = result.weights, result.labels
    shown = np.sort(np.argsort(-weights, kind="stable")[: check_count("most", most)])
    ax = style.axes(ax)
    text = f"weight in the test (p = {result.pvalue:.2g})"
    ax.barh(range(len(shown)), weights[shown], color=style.BLUE, label=text)
    ax.set_yticks(range(len(shown)), [labels[at] for at in shown], fontsize="small")
    ax.set(xlim=(0, 1), ylim=(len(shown) - 0.5, -0.5))
    subset = f" (the heaviest {len(shown)} of {len(weights):,})" * (len(shown) < len(weights))
    return style.finish(ax, "weight", f"kernel{subset}")


def bandwidth_profile(
    profile: BandwidthProfile, *, alpha: float = 0.05, ax: Axes | None = None
) -> Axes:
    """MMD² across bandwidths, with two standard errors on either side.

    Parameters
    ----------
    profile : BandwidthProfile
        From `mmdkit.bandwidth_profile`.
    alpha : float, default 0.05
        Bandwidths whose own p-value is at most this get a filled marker.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 100))
    >>> ax = mk.plot.bandwidth_profile(mk.bandwidth_profile(x, 2 * y, random_state=0))
    """
    style.check_type("profile", profile, BandwidthProfile, "a result of mk.bandwidth_profile")
    order = np.argsort(profile.bandwidths)
    widths, mmd2, reach = profile.bandwidths[order], profile.mmd2[order], 2 * profile.stderr[order]
    found = profile.pvalues[order] <= check_number("alpha", alpha, 0, 1)
    ax = style.axes(ax)
    ax.axhline(0, color=style.GREY, lw=0.8)
    text = f"MMD² (overall p = {profile.pvalue:.2g})"
    ax.plot(widths, mmd2, "o-", color=style.BLUE, markerfacecolor="white", label=text)
    ax.plot(widths[found], mmd2[found], "o", color=style.BLUE, label=f"p ≤ {alpha:g} on its own")
    text = "± 2 standard errors"
    ax.fill_between(
        widths, mmd2 - reach, mmd2 + reach, color=style.BLUE, alpha=0.2, lw=0, label=text
    )
    ax.set_xscale("log")
    return style.finish(ax, "bandwidth", "unbiased MMD²")
