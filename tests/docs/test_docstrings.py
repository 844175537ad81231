import doctest
import inspect

import matplotlib.pyplot as plt
import numpy as np
import pytest

import mmdkit as mk

MODULES = [mk, mk.datasets, mk.distances, mk.exceptions, mk.kernels, mk.models, mk.noise, mk.plot]


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("mmdkit") and not inspect.ismodule(thing)


def documented():
    """Every public name, with the methods that classes have or inherit, each once.

    doctest's own finder would skip the methods of classes that `public` has renamed.
    """
    found = {}
    for module in MODULES:
        for name in getattr(module, "__all__", dir(module)):
            thing = getattr(module, name)
            if name.startswith("_") or not is_ours(thing):
                continue
            found.setdefault(thing, f"{module.__name__}.{name}")
            for part, member in inspect.getmembers(thing) if inspect.isclass(thing) else ():
                member = getattr(member, "fget", getattr(member, "__func__", member))
                public = part == "__call__" or not part.startswith("_")
                if public and inspect.isfunction(member) and is_ours(member):
                    found.setdefault(member, f"{module.__name__}.{name}.{part}")
    return {name: thing.__doc__ or "" for thing, name in found.items()}


EXAMPLES = {name: text for name, text in documented().items() if ">>>" in text}


@pytest.mark.parametrize("name", EXAMPLES)
def test_example(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    test = doctest.DocTestParser().get_doctest(EXAMPLES[name], {"np": np, "mk": mk}, name, None, 0)
    outcome = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(test)
    plt.close("all")
    assert outcome.attempted and not outcome.failed


def test_methods_of_renamed_classes_are_found():
    assert {"mmdkit.Witness.top_rows", "mmdkit.kernels.Gaussian.smoothed"} <= set(EXAMPLES)
