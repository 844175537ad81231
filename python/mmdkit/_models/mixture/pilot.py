"""The pilot of a mixture or a line: its components, and how its error bars are paired."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from ..._data.dataset import Dataset
from ..._engine.control import Control
from ..._measurement.measurement import Measurement
from .kernel import UserKernel
from .likelihood import NoisyMixture
from .model import MixtureModel, Presenter
from .pairing import with_pairing
from .quantities import mixture_quantities
from .rivals import better_line
from .search import grown, grown_lines, most_components, search_rows
from .starts import mixture_start


def find_mixture(
    data: Dataset,
    starts: Sequence[NoisyMixture],
    size: int | None,
    present: Presenter,
    noise_pairing: str,
    kernel: UserKernel | None,
    control: Control,
    nuisance: bool = False,
    selected: bool = False,
) -> MixtureModel:
    """A pilot of `size` components, or for None of the best size, from starts of one.

    A mixture is a `nuisance` if it is only the law of a regression's covariates.
    """
    nuisance = nuisance or starts[0].parametrisation.response
    subset, paired = search_rows(data.sample), Measurement()
    if starts[0].parametrisation.response:
        laws = [law for start in starts for law in grown_lines(start, data.sample, size, control)]
    else:
        laws = [grown(start, data.sample, size, nuisance, control) for start in starts]
    models = [MixtureModel(law.recentred(subset), paired, subset, present, kernel) for law in laws]
    model = reduce(partial(better_line, control=control), models)
    shape = model.law.parametrisation
    exhausted = (
        size is None and not nuisance and 1 < most_components(shape, False) <= shape.n_components
    )
    return with_pairing(
        replace(model, exhausted=exhausted), data, size, noise_pairing, control, selected
    )


def find_measurement(data: Dataset, noise_pairing: str, control: Control) -> Measurement:
    """For any model of the rows. A mixture stands in for it in the search for a trend."""
    if noise_pairing != "auto" or not data.sample.varied_noise:
        return Measurement.without_trend(data.sample, noise_pairing)
    starts = [mixture_start(search_rows(data.sample).recentred())]
    return find_mixture(data, starts, None, mixture_quantities, "auto", None, control).measurement
