"""Pickles that later releases can open: plain data, public class names and a format version."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from . import version1

FORMAT_VERSION = 2
_VERSION_KEY = "_mmdkit_format"

_Class = TypeVar("_Class", bound=type)


def public(module: str) -> Callable[[_Class], _Class]:
    """Make a class pickle under its public module, so that private files are free to move."""

    def rename(cls: _Class) -> _Class:
        cls.__module__ = module
        return cls

    return rename


def read_only(array: Any) -> Any:
    """A copy that cannot be written to, for an immutable object to keep."""
    copy = np.array(array)
    copy.flags.writeable = False
    return copy


class Stored:
    """Stamps a pickle with the format version, and refuses one from a newer format.

    Attributes must be plain data: numbers, strings, arrays, containers of those, objects that
    the user passed in, and other `Stored` objects.
    """

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, _VERSION_KEY: FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_VERSION_KEY)
        if version > FORMAT_VERSION:
            raise ValueError(
                f"this {type(self).__name__} was stored in format version {version}, but this "
                f"mmdkit reads versions up to {FORMAT_VERSION}; upgrade mmdkit to open it"
            )
        if version == 1:
            state = version1.upgrade([kind.__name__ for kind in type(self).__mro__], state)
        self.__dict__.update(state)
