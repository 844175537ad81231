"""Sliders that show how judges, distances and witnesses respond."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.widgets import Button, Slider
from scipy import stats

from .._gram import mmd2, witness
from .._input import check_choice, check_count, make_rng
from .._storage import public
from .._typing import Seed
from ..distances import _judges
from ..distances._law import Law
from ..distances._read import read_laws
from ..kernels import Gaussian
from . import _laws, _witness
from . import _style as style


@public("mmdkit.plot")
@dataclass(frozen=True)
class Explorer:
    """The figure that `explore` makes, with its controls.

    Attributes
    ----------
    figure : matplotlib.figure.Figure
    axes : dict of matplotlib.axes.Axes
        By view.
    sliders : dict of matplotlib.widgets.Slider
        ``"centre"``, ``"budget"``, ``"separation"`` and ``"log10 bandwidth"``, as far as shown.
    buttons : dict of matplotlib.widgets.Button
        ``"resample"``, in the witness view.

    Examples
    --------
    >>> list(mk.plot.explore(view="ramp").sliders)
    ['centre', 'budget']
    """

    figure: Figure
    axes: dict[str, Axes] = field(default_factory=dict)
    sliders: dict[str, Slider] = field(default_factory=dict)
    buttons: dict[str, Button] = field(default_factory=dict)


@dataclass(frozen=True)
class _Panel:
    """One view's axes, and two rows under them for controls."""

    explorer: Explorer
    ax: Axes
    left: float
    width: float

    def row(self, at: int) -> Axes:
        box = self.left + 0.3 * self.width, 0.1 - 0.07 * at, 0.55 * self.width, 0.05
        return self.explorer.figure.add_axes(box)

    def slider(self, at: int, name: str, low: float, high: float, start: float) -> Slider:
        slider = Slider(
            self.row(at), name, low, high, valinit=start, valfmt="%.3g", color=style.BLUE
        )
        self.explorer.sliders[name] = slider
        return slider

    def follow(self, redraw: Callable[[], None], *sliders: Slider) -> None:
        for slider in sliders:
            slider.on_changed(lambda _: redraw())
        redraw()


def _ramp_view(panel: _Panel, p: Law, q: Law) -> None:
    best, (low, high) = _judges.best_judge(p, q, "ramp"), _laws.view_of(p, q)
    centre = panel.slider(0, "centre", low, high, low + (high - low) / 3)
    budget = panel.slider(1, "budget", 0.001, 0.999, 0.3)

    def redraw() -> None:
        panel.ax.clear()
        _laws.draw_judge(panel.ax, _judges.score_ramp(p, q, centre.val, budget.val, "best"), p, q)
        where = f"at centre {best.centre:.3g} and budget {best.budget:.2g}"
        panel.ax.set_title(f"The best ramp earns {best.gap:.4g},\n{where}", fontsize="medium")

    panel.follow(redraw, centre, budget)


def _separation_view(panel: _Panel, p: Law, q: Law) -> None:
    q = q.shifted(p.median - q.median)
    shifts, kernel = _laws.default_shifts(p, q), Gaussian(_laws.spread_of(p, q))
    ax = _laws.draw_separation(panel.ax, p, q, shifts, kernel)
    ax.set_xlabel("separation of the medians")
    marker = ax.axvline(0, color=style.GREY)
    separation = panel.slider(0, "separation", 0, shifts[-1], shifts[-1] / 6)

    def redraw() -> None:
        marker.set_xdata([separation.val] * 2)
        found = _laws.five_distances(p, q.shifted(separation.val), kernel)
        parts = [f"{name}: {value:.3g}" for name, value in found.items()]
        ax.set_title(", ".join(parts[:-3]) + "\n" + ", ".join(parts[-3:]), fontsize="medium")

    panel.follow(redraw, separation)


def _witness_view(panel: _Panel, p: Law, q: Law, n: int, rng: np.random.Generator) -> None:
    samples = [law.quantiles(rng.random(n)) for law in (p, q)]
    start = round(np.log10(_laws.spread_of(p, q)), 2) + 0.0
    bandwidth = panel.slider(0, "log10 bandwidth", start - 2, start + 1.5, start)

    def redraw() -> None:
        kernel, (x, y) = Gaussian(10**bandwidth.val), samples
        panel.ax.clear()
        _witness.witness(witness(x, y, kernel), labels=("p", "q"), ax=panel.ax)
        title = f"bandwidth {kernel.bandwidth:.3g}, unbiased MMD² {mmd2(x, y, kernel):.3g}"
        panel.ax.set_title(title, fontsize="medium")

    def resample(_: object) -> None:
        samples[:] = [law.quantiles(rng.random(n)) for law in (p, q)]
        redraw()
        panel.explorer.figure.canvas.draw_idle()

    button = panel.explorer.buttons["resample"] = Button(panel.row(1), "resample")
    button.on_clicked(resample)
    panel.follow(redraw, bandwidth)


def explore(
    p: Any = None, q: Any = None, *, view: str = "all", n: int = 200, random_state: Seed = None
) -> Explorer:
    """A figure with sliders. Call ``matplotlib.pyplot.show()`` to use it.

    Parameters
    ----------
    p, q : scipy.stats distribution, (n,) array-like or float
        N(0, 1) and N(1, 1) by default.
    view : {"all", "ramp", "separation", "witness"}
        A ramp judge's centre and budget; the five distances as the laws move apart; or the
        witness's bandwidth, with a button that draws new samples.
    n : int, default 200
        The rows drawn from each law for the witness. Samples are drawn from with replacement.
    random_state : int, Generator or RandomState, optional

    Returns
    -------
    Explorer

    Examples
    --------
    >>> explorer = mk.plot.explore(view="ramp")
    >>> explorer.sliders["centre"].set_val(0.5)
    """
    if (p is None) != (q is None):
        raise ValueError("p and q must both be given, or neither")
    laws = read_laws(stats.norm(0, 1), stats.norm(1, 1)) if p is None else read_laws(p, q)
    n, rng = check_count("n", n, 2, 10**6), make_rng(random_state)
    views: dict[str, Callable[[_Panel], None]] = {
        "ramp": lambda panel: _ramp_view(panel, *laws),
        "separation": lambda panel: _separation_view(panel, *laws),
        "witness": lambda panel: _witness_view(panel, *laws, n, rng),
    }
    names = list(views) if check_choice("view", view, ["all", *views]) == "all" else [view]
    explorer, width = Explorer(plt.figure(figsize=(2 + 4.5 * len(names), 5))), 1 / len(names)
    for at, name in enumerate(names):
        box = (at + 0.15) * width, 0.28, 0.72 * width, 0.6
        explorer.axes[name] = explorer.figure.add_axes(box)
        views[name](_Panel(explorer, explorer.axes[name], at * width, width))
    # matplotlib holds widgets weakly, and a user need not keep the result.
    explorer.figure.canvas.mpl_connect("close_event", lambda _: explorer)
    return explorer
