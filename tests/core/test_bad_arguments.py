"""No argument to the core may crash the interpreter.

Real calls are recorded, and then repeated with one argument spoilt at a time. An object that is
made from spoilt arguments is also passed to the calls that used the sound one.
"""

import contextlib
import functools
import inspect
import signal
import warnings
from dataclasses import dataclass

import numpy as np
import pytest
from scipy import stats

import mmdkit as mk
from mmdkit import _core
from tests.fresh_process import in_forked_child

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


def routines():
    """Every function, constructor and method, but for those that only set the core up."""
    for prefix, module in inspect.getmembers(_core, inspect.ismodule):
        for name, thing in vars(module).items() if prefix != "runtime" else ():
            if inspect.isbuiltin(thing):
                yield f"{prefix}.{name}", (module, name)
            elif inspect.isclass(thing) and name[0] != "_":
                for part, member in vars(thing).items():
                    ours = type(member).__name__ == "instancemethod"
                    if ours and (part == "__init__" or part[0] != "_"):
                        yield f"{prefix}.{name}.{part}", (thing, part)


ROUTINES = dict(routines())


@dataclass(eq=False)
class Call:
    name: str
    arguments: tuple  # a method's begin with its object
    recording: list  # every call of the recording

    @functools.cached_property
    def users(self):
        """One call of each routine that took the object which this call made."""
        others = (call for call in self.recording if call is not self)
        using = (c for c in others if swap(c.arguments, self.arguments[0], 0) is not c.arguments)
        return list({call.name: call for call in using}.values())


def use_everything():
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(2, 60, 2))
    line, err, seeded = x[:, :1], rng.uniform(0.1, 0.3, 60), {"random_state": 0}
    brief = {"max_iter": 2, **seeded}
    kernel = mk.kernels.Gaussian(1.0)
    kernel(x, y)
    mk.witness(x, y)(x)
    mk.mmd2(x, y)
    mk.mmd2(*rng.normal(size=(2, 600)), kernel)
    _core.gram.distances_with_ties(x, y[0], 1000.0)
    mk.conv_mmd2(x, y, err=err, noise=lambda rng, shape: rng.random(shape), **seeded)
    mk.conv_mmd2(x, y, err_cov=np.eye(2), noise=mk.noise.StudentT(5), **seeded)
    mk.mmd_test(x, y, n_permutations=19, **seeded)
    mk.mmd_test(line, line + 1, mk.kernels.Laplace(1.0), n_permutations=19, **seeded)
    mk.mmd_test(x[:9], y[:9], kernel, method="landmarks", n_permutations=19, **seeded)
    mk.column_tests(x[:9], y[:9], n_permutations=19, **seeded)
    mk.linear_mmd_test(x, y, kernel, **seeded)
    _core.stream.shuffled_positions(60, 0, 5, 10)
    mk.StreamingMMD(kernel).update(x, y).result()
    mk.SequentialMMDTest(kernel, n_features=8, **seeded).update(x, y).update(x, y)
    mk.distances.dudley(x[:, 0], y[:, 0])
    mk.distances.mmd(stats.norm(), y[:, 0], kernel)
    for solver in ("exact", "sgd"):
        mk.DeconvolutionMixture(1, solver=solver, refine=False, **brief).fit(x, err=err)
        mk.MMDEstimator(mk.models.Gaussian(), solver=solver, **brief).fit(line)
        mk.MMDRegressor(solver=solver, refine=False, **brief).fit(x, y[:, 0])
    mk.DeconvolutionMixture(2, **brief).fit(x, err=err, groups=np.arange(60) // 2)
    mk.MMDRegressor("poisson", refine=False, **brief).fit(x, rng.poisson(3, 60))
    mk.MMDClassifier(**brief).fit(x, y[:, 0] > 0)
    mk.MMDEstimator(mk.models.MultivariateGaussian(mean=[0, 0]), solver="sgd", **brief).fit(x)
    limited = {"x_err": err, "y_upper": y[:, 0] < -1}
    selected = mk.ErrorsInVariablesRegressor(
        1, scatter="varying", selection=lambda X, y: y < 9, max_iter=30
    )
    selected.fit(line[:30], y[:30, 0], **{name: part[:30] for name, part in limited.items()})
    curve = mk.CurveRegressor(lambda p, X: p["a"] * X[:, 0], {"a": 1.0}, n_components=1, max_iter=2)
    curve.fit(line, y[:, 0], x_err=err)
    simulator = mk.models.Simulator(lambda p, n, rng: rng.normal(p["a"], 1, n), {"a": 0.0})
    mk.MMDEstimator(mk.models.Laplace(), **brief).fit(line, err=err)
    mk.MMDEstimator(simulator, **brief).fit(line, err=err)


@pytest.fixture(scope="module")
def calls():
    recorded = []

    def recording(name, routine):
        def call(*arguments, **keywords):
            recorded.append(Call(name, (*arguments, *keywords.values()), recorded))
            return routine(*arguments, **keywords)

        return call

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(action="ignore"):
        for name, (owner, part) in ROUTINES.items():
            patch.setattr(owner, part, recording(name, getattr(owner, part)))
        use_everything()
        # The package reaches these only for some data, or only from its benchmarks.
        first = {call.name: call.arguments for call in reversed(recorded)}
        objective, theta = first["fit.StochasticObjective.sgd"][:2]
        objective.step(theta, 1.0, 0)
        first["fit.MixtureEstimate.__init__"][0].components()
        model = first["models.NodeModel.__init__"][0]
        for size in range(4):
            with contextlib.suppress(ValueError):
                model.nodes(np.zeros(size), 0)
                break
    return recorded


def spoilt(value, calls):
    yield None
    if isinstance(value, np.ndarray):
        yield from (value[:0], value[:-1], value[..., :0], value[..., :-1], value[None], value.T)
        yield from (value.ravel(), np.concatenate([value, value]), np.zeros(()), value[::-1])
        extremes = [np.nan, np.inf, 1e300] if value.dtype.kind == "f" else [2**62, 1000]
        for extreme in [0, -1, *extremes]:
            yield np.full_like(value, np.array(extreme).astype(value.dtype))
    elif isinstance(value, bool):
        yield not value
    elif isinstance(value, int):
        yield from (0, 1, -1, value + 1, 2**62, 2**63 - 1)
    elif isinstance(value, float):
        yield from (0.0, -1.0, np.nan, np.inf)
    elif isinstance(value, str):
        yield "unknown"
    elif isinstance(value, list | tuple):
        yield from (value[:0], [*value, *value])
        for i, item in enumerate(value if isinstance(value, tuple) else value[:1]):
            yield from ([*value[:i], bad, *value[i + 1 :]] for bad in spoilt(item, calls))
    elif callable(value):
        yield from (lambda *_: None, lambda *_: np.ones(1), lambda *_: (np.ones(1), np.ones(1)))
    else:
        others = [call.arguments[0] for call in calls if type(call.arguments[0]) is type(value)]
        yield from others[:: len(others) // 3 + 1]


def swap(value, old, new):
    """`value` with `new` in the place of `old`, or `value` itself if `old` is not in it."""
    if isinstance(value, list | tuple):
        items = [swap(item, old, new) for item in value]
        return value if all(a is b for a, b in zip(items, value, strict=True)) else items
    return new if value is old else value


def attempt(call, arguments):
    owner, part = ROUTINES[call.name]
    # A count that is merely huge may run for ever, so a timer stands in for Ctrl-C.
    with contextlib.suppress(Exception, KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.2)
        try:
            made = owner(*arguments[1:]) if part == "__init__" else getattr(owner, part)(*arguments)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        if part == "__init__":
            for user in call.users:
                attempt(user, swap(user.arguments, call.arguments[0], made))


@pytest.mark.parametrize("name", ROUTINES)
def test_bad_arguments_never_crash(name, calls, tmp_path):
    own = [call for call in calls if call.name == name]
    assert own, f"use_everything() must call {name}"
    log = tmp_path / "last"

    def try_all():
        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        for call in own[:1] + own[1:][-1:]:
            for i, value in list(enumerate(call.arguments))[name.endswith("__init__") :]:
                for bad in spoilt(value, calls):
                    log.write_text(f"argument {i} = {bad!r:.200}")
                    attempt(call, (*call.arguments[:i], bad, *call.arguments[i + 1 :]))
        return True

    assert in_forked_child(try_all), f"{name} crashed or hung with {log.read_text()}"


@pytest.mark.parametrize("table", [None, 0, np.zeros(1).__array_struct__])
def test_only_a_simd_table_can_be_selected(table):
    with pytest.raises((TypeError, ValueError)):
        _core.runtime.select_simd(table)
