"""The kernel that is being tuned, with its example arguments."""

from __future__ import annotations

import inspect
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from pypto._version import __version__
from pypto.driver import CompiledKernel, arguments
from pypto.driver.profile import Profile
from pypto.driver.tile_kernel import TileKernel
from pypto.errors import ArgumentTypeError
from pypto.frontend.kernel import CompiledFunction, compile
from pypto.tuning.knobs import Knob, apply
from pypto.tuning.sites import Site, sites_of
from pypto.tuning.work import Work, portable
from pypto.views.analysis import lines_of

SETTINGS = [p.name for p in inspect.signature(compile).parameters.values() if p.kind is p.KEYWORD_ONLY]
"""The keywords that are for `compile`, and not for the kernel."""


class Subject:
    """Compiles as written, so a mistake in the kernel or the arguments is raised and not tabulated."""

    def __init__(self, kernel: Any, args: Sequence[Any], kwargs: Mapping[str, Any], settings: Mapping[str, Any]):
        if not isinstance(kernel, CompiledKernel):
            kernel = compile(kernel, *args, **kwargs, **settings)
        elif settings:
            raise ArgumentTypeError(f"{kernel.name} is already compiled, so it takes no {min(settings)}")
        if isinstance(kernel, TileKernel):
            raise ArgumentTypeError("tile assembly is scheduled as written, so there is nothing to tune")
        self.compiled: CompiledKernel = kernel
        self.source = kernel._source
        self.constants: Mapping[str, Any] = {}
        if isinstance(kernel, CompiledFunction):
            args, kwargs, self.constants = kernel._arrays(args, kwargs), {}, kernel._constants
        if unknown := kwargs.keys() - {"block_dim"}:
            raise ArgumentTypeError(f"{kernel.name} takes no argument named {min(unknown)!r}")
        self.block_dim = kwargs.get("block_dim", 1)
        if len(args) != len(kernel.parameters):
            names = ", ".join(parameter.name for parameter in kernel.parameters)
            raise ArgumentTypeError(f"{kernel.name} takes the arguments ({names}), but {len(args)} were given")
        pairs = zip(kernel.parameters, args, strict=True)
        self.arguments = [arguments.inspect(value, p.name).array if p.is_array else value for p, value in pairs]

    @cached_property
    def profile(self) -> Profile:
        return CompiledKernel.profile(self.compiled, *self.arguments, block_dim=self.block_dim)

    @cached_property
    def shares(self) -> dict[tuple[str, int], float]:
        """The part of the time that each line of source takes."""
        return {line.location[:2]: line.share for line in lines_of(self.profile) if line.location}

    @cached_property
    def sites(self) -> list[Site]:
        _ = self.profile  # It checks the arguments.
        return sites_of(self.source, self.arguments)

    @cached_property
    def work(self) -> Work:
        values = portable(self.arguments, self.profile.values_read)
        return Work(str(self.source), values, self.block_dim, self.compiled._auto_sync, __version__)

    def changed(self, knobs: Sequence[Knob], changes: Mapping[str, Any]) -> CompiledKernel:
        """The kernel with those knobs set, to be called as this one is."""
        if not any(knob.name in changes and knob.kind != "constant" for knob in knobs):
            return self.compiled
        module = self.source.clone()
        apply(module, knobs, changes)
        return self.compiled._recompiled(module)
