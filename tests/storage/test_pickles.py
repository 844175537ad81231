"""Later releases must keep passing these tests, with the committed fixtures unchanged."""

import copy
import inspect
import io
import pickle

import numpy as np
import pytest

import mmdkit as mk
from mmdkit import _storage
from tests.storage.examples import FIXTURES, behaviour, make_data, make_examples

PUBLIC = [mk, mk.kernels, mk.models, mk.noise, mk.distances]
ARCHIVES = {path.stem: pickle.loads(path.read_bytes()) for path in FIXTURES.glob("*.pickle")}
STORED = [(version, name) for version in sorted(ARCHIVES) for name in ARCHIVES[version]["pickles"]]
CLASSES = {
    f"{module.__name__}.{name}"
    for module in PUBLIC
    for name, kind in inspect.getmembers(module, inspect.isclass)
    if name[0] != "_" and kind.__module__ == module.__name__ and not inspect.isabstract(kind)
}


class PlainUnpickler(pickle.Unpickler):
    """Admits NumPy's arrays, mmdkit's public classes and the user's own function."""

    def find_class(self, module, name):
        plain = module.split(".")[0] == "numpy" or module == "tests.storage.examples"
        assert plain or f"{module}.{name}" in CLASSES, f"{module}.{name} is not plain or public"
        return super().find_class(module, name)


def load(stored):
    return PlainUnpickler(io.BytesIO(stored)).load()


def layout(value):
    """The names in an object's state, at every depth."""
    if isinstance(value, _storage.Stored) and not isinstance(value, str):  # a name is a leaf
        return layout(value.__getstate__())
    if isinstance(value, dict):
        # A sequential test's watch for replays is None until it has seen rows of its own.
        return {key: None if key == "replay" else layout(item) for key, item in value.items()}
    return None


@pytest.fixture(scope="module")
def examples():
    return make_examples(make_data())


def test_the_current_format_has_fixtures_for_every_public_class(examples):
    assert set(examples) == CLASSES
    assert set(ARCHIVES[f"version{_storage.FORMAT_VERSION}"]["pickles"]) == CLASSES


@pytest.mark.parametrize("name", sorted(CLASSES))
def test_a_round_trip_is_plain_and_changes_nothing(name, examples):
    original = copy.deepcopy(examples[name])
    opened = load(pickle.dumps(original))
    assert repr(opened) == repr(original)
    np.testing.assert_equal(behaviour(opened, make_data()), behaviour(original, make_data()))


@pytest.mark.parametrize(("version", "name"), STORED)
def test_stored_objects_open_whole_and_give_the_same_results(version, name, examples):
    archive = ARCHIVES[version]
    opened = load(archive["pickles"][name])
    assert layout(opened) == layout(examples[name]), "a new layout needs a new format version"
    assert repr(opened)
    found = behaviour(opened, archive["data"])
    for key, expected in archive["results"][name].items():
        np.testing.assert_allclose(found[key], expected, rtol=1e-9, atol=1e-11, err_msg=key)


# A Summary is only text.
@pytest.mark.parametrize("name", sorted(CLASSES - {"mmdkit.Summary"}))
def test_a_newer_format_is_refused(name, examples, monkeypatch):
    newer = _storage.FORMAT_VERSION + 1
    with monkeypatch.context() as patch:
        patch.setattr(_storage, "FORMAT_VERSION", newer)
        stored = pickle.dumps(examples[name])
    with pytest.raises(ValueError, match=f"format version {newer}.*upgrade mmdkit"):
        pickle.loads(stored)
