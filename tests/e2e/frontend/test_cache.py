"""Wherever a kernel's constants are kept, a change to one compiles afresh."""

import array
import collections
import contextvars
import decimal
import enum
import functools
import importlib
import logging
import os
import sys
import threading
import types

import numpy as np
import pytest
from jit_support import ANY, close, ints

import pypto
from pypto.frontend.fingerprint import Fingerprint
from pypto.frontend.snapshot import Snapshot

SCALE = 1
ENVIRONMENT = os.environ


class Mode(enum.Enum):
    PLAIN = 1

    def scale(self):
        return SCALE


class Decorator:
    def __init__(self, function):
        functools.update_wrapper(self, function)
        self.scale = 1


class Private:
    __slots__ = "__scale"

    def set(self, scale):
        self.__scale = scale


class Price(decimal.Decimal):
    pass


def by_name(name="SCALE"):
    return globals()[name]


def settings_and_a_name():
    (settings := types.ModuleType("settings")).scale = 1
    return settings, "scale"


def set_global(_, patch):
    patch.setitem(globals(), "SCALE", 2)


def set_item(holder, _):
    holder[0] = 2


def set_attribute(holder, _):
    holder.scale = 2


CHANGES = {
    "enum": (lambda: Mode.PLAIN, set_global),
    "globals": (lambda: by_name, set_global),
    "decorator": (lambda: Decorator(len), set_attribute),
    "slot": (Private, lambda holder, _: holder.set(2)),
    "getattr": (settings_and_a_name, lambda pair, patch: set_attribute(pair[0], patch)),
    "library object": (lambda: (logging.Filter(), "scale"), lambda pair, patch: set_attribute(pair[0], patch)),
    "thread-local": (threading.local, set_attribute),
    "context variable": (lambda: contextvars.ContextVar("scale"), lambda variable, _: variable.set(2)),
    "environment": (lambda: lambda: ENVIRONMENT["SCALE"], lambda _, patch: patch.setenv("SCALE", "two")),
    "default": (lambda: collections.defaultdict(int), lambda table, _: setattr(table, "default_factory", float)),
    "user list": (lambda: collections.UserList([1]), set_item),
    "array": (lambda: array.array("i", [1]), set_item),
    "objects": (lambda: np.array([1, None]), set_item),
    "complex": (lambda: np.array([1j]), set_item),
    "native base": (lambda: [Price(1)], lambda holder, _: holder.__setitem__(0, Price(2))),
}


def assert_noticed(holder, change):
    before, snapshot = Fingerprint(holder).key, Snapshot.of(holder)
    assert Fingerprint(holder).key == before
    change()
    assert Fingerprint(holder).key != before
    assert snapshot is None or not snapshot.still_holds()


@pytest.mark.parametrize("make,change", CHANGES.values(), ids=CHANGES)
def test_a_change_is_noticed(make, change, monkeypatch):
    holder = make()
    assert_noticed(holder, lambda: change(holder, monkeypatch))


def test_a_relative_import_in_a_function_is_followed(tmp_path, monkeypatch):
    (package := tmp_path / "relative_kernels").mkdir()
    (package / "config.py").write_text("SCALE = 1")
    (package / "__init__.py").write_text("def scale():\n    from .config import SCALE\n    return SCALE")
    monkeypatch.syspath_prepend(tmp_path)
    scale = importlib.import_module("relative_kernels").scale
    assert scale() == 1
    assert_noticed(scale, lambda: setattr(sys.modules["relative_kernels.config"], "SCALE", 2))


def test_an_argument_that_the_body_changed_is_not_taken_for_the_one_that_it_got():
    @pypto.jit
    def kernel(x: ANY, scales) -> ANY:
        return x * scales.pop()

    close(kernel(ints(1), [2, 3]), [3])
    close(kernel(ints(1), [2]), [2])
