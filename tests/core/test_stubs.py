"""The stubs name what the core has, with as many arguments. stubtest cannot see those counts."""

import ast
import inspect
import re
from pathlib import Path

import pytest

import mmdkit as mk
from mmdkit import _core

PACKAGE = Path(mk.__file__).parent


def in_stub(nodes, prefix=""):
    for node in nodes:
        if isinstance(node, ast.FunctionDef):
            yield prefix + node.name, len(node.args.posonlyargs + node.args.args)
        elif isinstance(node, ast.ClassDef):
            yield from in_stub(node.body, f"{node.name}.")


def at_run_time(owner, prefix=""):
    for name, thing in vars(owner).items():
        if inspect.isclass(thing) and name[0] != "_":
            yield from at_run_time(thing, f"{name}.")
        elif callable(thing) and (name == "__init__" or name[0] != "_"):
            doc = getattr(owner, name).__doc__
            for signature in re.findall(rf"^(?:\d\. )?{name}\((?!\*args)(.*)\) ->", doc, re.M):
                yield prefix + name, len(re.findall(r"\w+: ", signature))


@pytest.mark.parametrize("name", dict(inspect.getmembers(_core, inspect.ismodule)))
def test_stubs_match_the_core(name):
    stub = ast.parse((PACKAGE / "_core" / f"{name}.pyi").read_text(encoding="utf-8"))
    assert set(in_stub(stub.body)) == set(at_run_time(getattr(_core, name)))


def test_the_package_says_that_it_is_typed():
    assert (PACKAGE / "py.typed").is_file()
