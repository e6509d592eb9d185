"""The space of a search: the built-in one, or the user's, checked against the kernel."""

from __future__ import annotations

import inspect
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from pypto.dialects.annotations import options_of
from pypto.driver import CompiledKernel
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.lowering.pipeline import OPTIONS
from pypto.tuning.knobs import Knob, checked_value
from pypto.tuning.options import effective_options
from pypto.tuning.search import Axis, Changes
from pypto.tuning.subject import Subject

_AUTO = "auto"
_OPTION_WEIGHT = 0.25
"""An option gets its turn once a stage that takes the whole time has had four."""
_LEAST_WEIGHT = 0.02


class Knobs(NamedTuple):
    knobs: list[Knob]
    axes: dict[str, Axis]
    seeds: list[Changes]
    """Candidates that single steps might never reach."""


class Space:
    def __init__(self, space: Mapping[str, Any] | None, kernel: Any):
        if space is None:
            self._lists: dict[str, Any] = dict.fromkeys(("matmul", "vector", *OPTIONS), _AUTO)
        elif isinstance(space, Mapping):
            self._lists = {name: _listed(name, values) for name, values in space.items()}
        else:
            raise ArgumentTypeError(f"space must be a dict from a knob's name to its values, not {space!r}")
        is_python = callable(kernel) and not isinstance(kernel, CompiledKernel)
        self._signature = inspect.signature(kernel) if is_python else inspect.Signature()
        self.constants: dict[str, list[Any]] = {}
        """The values for the kernel's own parameters."""
        for name in (name for name in self._signature.parameters if name in (space or ())):
            if (values := self._lists.pop(name)) == _AUTO:
                raise ArgumentValueError(f"{name} is the kernel's own parameter, so the space must list its values")
            self.constants[name] = list(dict.fromkeys(checked_value(Knob(name, "constant"), v) for v in values))

    def call_with(
        self, constants: Mapping[str, Any], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Sequence[Any], Mapping[str, Any]]:
        """The call with those constants. One that has no value at all takes the first that the space lists."""
        if not self.constants and not constants:
            return args, kwargs
        try:
            call = self._signature.bind_partial(*args, **kwargs)
        except TypeError:
            return args, kwargs  # Compiling reports it.
        call.apply_defaults()
        call.arguments = {name: values[0] for name, values in self.constants.items()} | call.arguments | {**constants}
        return call.args, call.kwargs

    def check_names(self, subject: Subject) -> None:
        known = ["matmul", "vector", *(site.knob.name for site in subject.sites), *OPTIONS]
        unknown = [name for name in self._lists if name not in known]
        if unknown := unknown + [name for name in self.constants if name not in subject.constants]:
            knobs = ", ".join([*subject.constants, *known])
            raise ArgumentValueError(f"the space names {unknown[0]!r}, but this kernel's knobs are {knobs}")

    def constant_axes(self, written: Subject) -> dict[str, Axis]:
        return {
            name: Axis([value for value in values if value != written.constants[name]], 1.0)
            for name, values in self.constants.items()
        }

    def knobs_of(self, subject: Subject) -> Knobs:
        found = Knobs([], {}, [])

        def add(knob: Knob, values: Iterable[Any], present: Collection[Any], weight: float) -> None:
            checked = dict.fromkeys(checked_value(knob, value) for value in values)
            if others := [value for value in checked if value not in present]:
                found.knobs.append(knob)
                found.axes[knob.name] = Axis(others, weight)

        for site in subject.sites:
            if values := self._lists.get(site.knob.name) or self._lists.get(site.knob.kind):
                weight = max(_LEAST_WEIGHT, sum(subject.shares.get(line, 0.0) for line in sorted(site.lines)))
                add(site.knob, site.values if values == _AUTO else values, [None] * (not site.is_requested), weight)
        effective = effective_options(subject.source, [name for name in OPTIONS if self._lists.get(name) == _AUTO])
        for name in (name for name in OPTIONS if name in self._lists):
            values = effective.get(name, ()) if self._lists[name] == _AUTO else self._lists[name]
            present = options_of(subject.source).get(name, getattr(OPTIONS[name], name))
            add(Knob(name, "option"), values, [present], _OPTION_WEIGHT)
        released = (knob.name for knob in found.knobs if knob.ops and None in found.axes[knob.name].values)
        found.seeds.append(frozenset((name, None) for name in released))
        return found


def _listed(name: str, values: Any) -> list[Any] | str:
    if isinstance(values, str) and values == _AUTO:
        return _AUTO
    if isinstance(values, str | Mapping) or not isinstance(values, Iterable):
        raise ArgumentTypeError(f"space[{name!r}] must be a list of values or {_AUTO!r}, not {values!r}")
    # A set's order can differ from run to run.
    if listed := sorted(values, key=repr) if isinstance(values, set | frozenset) else list(values):
        return listed
    raise ArgumentValueError(f"space[{name!r}] has no values")
