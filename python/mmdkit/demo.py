"""``python -m mmdkit.demo``: fits to a real table, and to simulated data with a known truth."""

import importlib.util
from collections.abc import Sequence
from typing import Any

import numpy as np

import mmdkit as mk

FIGURE = "mmdkit_demo.png"

# An estimator, and the arguments that it was fitted with.
Example = tuple[Any, dict[str, Any]]


def _print_table(title: str, header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    print(title)
    for label, *cells in (["", *header], *rows):
        print(f"  {label:<10}" + "".join(f"{cell:>17}" for cell in cells))
    print()


def _with_error(value: float, stderr: float) -> str:
    return f"{value:.2f} +/- {stderr:.2f}"


def _fit_line(title: str, data: dict[str, Any], truth: Sequence[float] = ()) -> Example:
    fit, plain = (
        mk.ErrorsInVariablesRegressor(refine=refine).fit(**data) for refine in (True, False)
    )
    x, y = data["X"][:, 0], data["y"]
    slope, intercept = np.polyfit(x, y, 1)
    columns = {
        name: [
            _with_error(found.coef_[0], found.coef_stderr_[0]),
            _with_error(found.intercept_, found.intercept_stderr_),
            _with_error(found.scatter_, found.scatter_stderr_),
        ]
        for name, found in (("mmdkit", fit), ("plain convMMD", plain))
    }
    columns["least squares"] = [
        f"{v:.2f}" for v in (slope, intercept, np.std(y - slope * x, ddof=2))
    ]
    if truth:
        columns["truth"] = [f"{value:.2f}" for value in truth]
    rows = zip(["slope", "intercept", "scatter"], *columns.values(), strict=True)
    _print_table(title, list(columns), list(rows))
    return fit, data


def _real_line() -> Example:
    table = mk.datasets.load_tully_fisher()
    data = {name: table[name] for name in ("X", "y", "x_err", "y_err")}
    return _fit_line("Tully-Fisher relation of 55 galaxies (Obreschkow & Meyer 2013)", data)


def _simulated_line(rng: np.random.Generator, n: int = 500) -> Example:
    slope, intercept, scatter = truth = 2.0, 1.0, 0.5
    true = rng.normal(size=n)
    x_err, y_err = rng.uniform(0.2, 0.8, (2, n))
    x = rng.normal(true, x_err)
    y = rng.normal(intercept + slope * true + rng.normal(0, scatter, n), y_err)
    x[: n // 20], y[: n // 20] = rng.normal([4, -5], 0.5, (n // 20, 2)).T
    data = {"X": x[:, None], "y": y, "x_err": x_err, "y_err": y_err}
    return _fit_line(f"Simulated line: {n} rows, errors on both axes, 5% outliers", data, truth)


def _simulated_density(rng: np.random.Generator, n: int = 2000) -> Example:
    weights, means, sds = np.array([[0.4, 0.6], [-1.5, 1.5], [0.5, 0.7]])
    group = rng.choice(2, n, p=weights)
    err = rng.uniform(0.3, 1.5, n)
    data = {"X": rng.normal(rng.normal(means[group], sds[group]), err)[:, None], "err": err}
    fit = mk.DeconvolutionMixture(2).fit(**data)
    fitted_sds = np.sqrt(fit.covariances_[:, 0, 0])
    found = {
        "weight": (fit.weights_, fit.weights_stderr_, weights),
        "mean": (fit.means_[:, 0], fit.means_stderr_[:, 0], means),
        "sd": (fitted_sds, fit.covariances_stderr_[:, 0, 0] / (2 * fitted_sds), sds),
    }
    rows = [
        [f"{name} {k}", _with_error(value[k], stderr[k]), f"{true[k]:.2f}"]
        for name, (value, stderr, true) in found.items()
        for k in range(2)
    ]
    _print_table(f"Simulated density: two groups, {n} noisy rows", ["mmdkit", "truth"], rows)
    return fit, data


def _save_figure(real: Example, line: Example, density: Example) -> None:
    from matplotlib.figure import Figure  # optional; a bare Figure needs no display

    figure = Figure(figsize=(14, 4.2), layout="constrained")
    left, middle, right = figure.subplots(1, 3)
    table = mk.datasets.load_tully_fisher()
    mk.plot.regression(real[0], **real[1], ax=left)
    left.set(title="Tully–Fisher", xlabel=table.feature_names[0], ylabel=table.target_name)
    mk.plot.regression(line[0], **line[1], ax=middle).set_title("Simulated line")
    mk.plot.density(density[0], **density[1], ax=right).set_title("Simulated density")
    figure.savefig(FIGURE, dpi=110)


def main() -> None:
    rng = np.random.default_rng(0)
    examples = _real_line(), _simulated_line(rng), _simulated_density(rng)
    if importlib.util.find_spec("matplotlib") is None:
        print("Install matplotlib to get a figure of these fits.")
    else:
        _save_figure(*examples)
        print(f"Saved a figure to {FIGURE}")


if __name__ == "__main__":
    main()
