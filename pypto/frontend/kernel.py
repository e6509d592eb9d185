"""The `jit` decorator and `pypto.compile`."""

from __future__ import annotations

import functools
import threading
import time
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self, overload

from xdsl.dialects.builtin import ModuleOp

from pypto.dialects.annotations import set_options
from pypto.driver import CompiledKernel, compile_module
from pypto.driver.engines import Engine
from pypto.driver.shortcuts import NO_SHORTCUT, Shortcuts
from pypto.errors import ArgumentTypeError, ArgumentValueError, PyptoError
from pypto.frontend import host
from pypto.frontend.capture import callee
from pypto.frontend.diagnostics import Notice, is_lenient, is_switched_on, with_user_frames
from pypto.frontend.enums import CompStage, RunMode
from pypto.frontend.fingerprint import Fingerprint
from pypto.frontend.recording import Traced, trace_kernel
from pypto.frontend.scoped_options import options
from pypto.frontend.settings import SETTINGS, get_group
from pypto.frontend.signature import Call, Signature
from pypto.frontend.snapshot import Snapshot
from pypto.frontend.strict import Strict
from pypto.frontend.trace import ACTIVE
from pypto.frontend.watcher import Watcher
from pypto.lowering.pipeline import OPTIONS, checked_options
from pypto.target import Target

_CACHE_SIZE = 256
_CHECK_ARGUMENTS = 3
"""The `runtime_debug_mode` that asks for arguments to be checked."""


class _Compilation(NamedTuple):
    kernel: CompiledKernel
    notices: list[Notice]
    probed: ModuleOp | None


_cache: OrderedDict[Hashable, _Compilation] = OrderedDict()
"""Shared by all kernels, since a factory that builds the same kernel again should not compile it again."""
_cache_lock = threading.Lock()


def _data_in(call: Call) -> Hashable:
    """Sums up the constant arguments: if a body changes one, passing the changed value is another call."""
    return Fingerprint(*(value for _, value in call.constants if not callable(value))).key


class Kernel:
    """A function that is traced, compiled and simulated when it is called."""

    compile_seconds = 0.0
    """The time that all kernels together have spent compiling."""

    def __init__(self, function: Callable[..., Any], options: Mapping[str, Any]):
        self.signature = Signature(function)
        functools.update_wrapper(self, function, updated=())
        self.function, self.options = function, options
        self._warned: dict[Any, Any] = {}
        self._repeats: tuple[Snapshot, Shortcuts] | None = None
        """The calls that can go straight to the fast engine, for as long as nothing around the kernel changes."""
        for name, group in options.items():
            if name.endswith("_options") and not isinstance(group, Mapping | None):
                raise ArgumentTypeError(f"{name} must be a dict, not {group!r}")

    def __repr__(self) -> str:
        return f"<kernel {self.signature.name} at {self.signature.location}>"

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if ACTIVE.get() is not None:
            with options(**self.options):
                return callee(self.function)(*args, **kwargs)
        try:
            results = NO_SHORTCUT
            if (repeats := self._repeats) is not None and not kwargs and repeats[0].still_holds():
                results = repeats[1].take(args)
            if results is NO_SHORTCUT:
                results = self._run(args, kwargs)
            return self.signature.as_annotated(results)
        except PyptoError as error:
            raise with_user_frames(error, error.__traceback__) from None

    def _run(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        call, run_mode = self._bind(args, kwargs), self._option("runtime_options", "run_mode")
        if run_mode not in (None, *RunMode):
            raise ArgumentValueError(f"run_mode is pypto.RunMode.NPU (0) or pypto.RunMode.SIM (1), not {run_mode!r}")
        compiled, notices, probed = self._compiled(call, Target.get(), engine := Engine.chosen(None), {})
        if self._option("host_options", "compile_stage") not in (None, CompStage.ALL_COMPLETE):
            message = f"the host option compile_stage is set, so {self.signature.name} is compiled but not run"
            Notice(message, self.signature.location).warn(self._warned)
            return None
        self._look_inside(compiled, probed, call.arrays)
        wants_timeline = self._option("debug_options", "runtime_debug_mode") == 1
        if wants_timeline or run_mode == RunMode.SIM:
            results, profile = compiled.run(*call.arrays)
            host.write_timeline(profile, wants_timeline)
        else:
            results = compiled(*call.arrays)
            has_more_to_do = notices or call.slips or probed or self._option("verify_options", "enable_pass_verify")
            if engine.name == "fast" and not (kwargs or has_more_to_do):
                self._remember(args, call, compiled)
        return results

    def _remember(self, args: Sequence[Any], call: Call, compiled: CompiledKernel) -> None:
        if (repeats := self._repeats) is None or not repeats[0].still_holds():
            snapshot = Snapshot.of(self.function, self.options)
            repeats = self._repeats = None if snapshot is None else (snapshot, Shortcuts())
        if repeats is not None:
            repeats[1].adopt(args, call.arrays, compiled._shortcuts)

    def _look_inside(self, compiled: CompiledKernel, probed: ModuleOp | None, arrays: Sequence[Any]) -> None:
        if probed is not None or self._option("verify_options", "enable_pass_verify"):
            # The debugging tools trace kernels themselves, so they stand above this module.
            from pypto.debug.on_call import look_inside

            look_inside(compiled, probed, arrays, self._group("verify_options"))

    def _bind(self, args: Sequence[Any], kwargs: Mapping[str, Any], known: Mapping[str, Any] | None = None) -> Call:
        lenient = is_lenient() and self._option("debug_options", "runtime_debug_mode") != _CHECK_ARGUMENTS
        call = self.signature.bind(args, kwargs, known, lenient)
        for slip in call.slips:
            Notice(f"{slip}; it is taken as it is", self.signature.location).warn(self._warned)
        return call

    def _option(self, group: str, key: str) -> Any:
        return self._group(group).get(key)

    def _group(self, group: str) -> dict[str, Any]:
        """Read at each call, since scripts change their dicts after decorating."""
        return {**get_group(group), **(self.options.get(group) or {})}

    def _pass_options(self) -> dict[str, Any]:
        """Those that our passes take. The others are for the vendor's compiler."""
        return checked_options({key: value for key, value in self._group("pass_options").items() if key in OPTIONS})

    def _fingerprint(self, call: Call) -> Fingerprint:
        settings = SETTINGS.get()
        tiles = [settings.vec_tile, settings.cube_tile, *map(self.options.get, ("vec_tile_shapes", "cube_tile_shapes"))]
        roots = self.function, call.constants, self.signature.results, self.signature.formats, tiles, settings.split_k
        probing = [self._option("verify_options", key) for key in ("enable_pass_verify", "pass_verify_save_tensor_dir")]
        fingerprint = Fingerprint(*roots, probing)
        return Fingerprint(*roots, settings.options, self.options) if fingerprint.reads_options else fingerprint

    def trace(self, *args: Any, target: Target | str | None = None, **kwargs: Any) -> ModuleOp:
        """The kernel in the `pypto` dialect, for arguments like these."""
        call = self._bind(args, kwargs)
        module = self._traced(call, Target.get(target), self._fingerprint(call)).module
        set_options(module, self._pass_options())
        return module

    def _traced(
        self, call: Call, target: Target, fingerprint: Fingerprint, watcher: Callable[[], Watcher] = Watcher
    ) -> Traced:
        return trace_kernel(self.function, self.signature, call, self.options, target, fingerprint.seen, watcher)

    def _compiled(
        self, call: Call, target: Target, engine: Engine, chosen: Mapping[str, Any], strict: bool | None = None
    ) -> _Compilation:
        strict = self.options.get("strict") if strict is None else strict
        strict = is_switched_on("PYPTO_STRICT") if strict is None else bool(strict)
        fingerprint, chosen = self._fingerprint(call), self._pass_options() | checked_options(chosen)
        setting = tuple(call.parameters), target, engine, is_lenient(), strict, frozenset(chosen.items())
        with _cache_lock:
            if (entry := _cache.get((setting, fingerprint.key))) is not None:
                _cache.move_to_end((setting, fingerprint.key))
        if entry is None:
            started, data = time.perf_counter(), _data_in(call)
            module, notices, probed, watcher = self._traced(call, target, fingerprint, Strict if strict else Watcher)
            keys = [fingerprint.key]
            if _data_in(call) == data:
                # A body that logs to a global has changed its own fingerprint.
                keys.append(self._fingerprint(call).key)
            if isinstance(watcher, Strict):
                notices += watcher.conclude(self.signature.name)
            name, checks, threads = engine
            compiled = compile_module(
                module, target=target, engine=name, options=chosen, checks=checks, threads=threads
            )
            entry = _Compilation(compiled, notices, probed)
            with _cache_lock:
                Kernel.compile_seconds += time.perf_counter() - started
                for key in keys:
                    _cache[setting, key] = entry
                while len(_cache) > _CACHE_SIZE:
                    _cache.popitem(last=False)
        for notice in entry.notices:
            notice.warn(self._warned)
        return entry


class CompiledFunction(CompiledKernel):
    """A compiled kernel that is called as its Python function is."""

    def __init__(self, kernel: Kernel, example: Call, compilation: _Compilation):
        vars(self).update(vars(compilation.kernel))
        self._probed = compilation.probed
        self._calls = Shortcuts()
        """By the function's arguments, where `_shortcuts` go by the program's."""
        self._kernel, self._constants = kernel, dict(example.constants)
        self._fingerprints = {name: Fingerprint(value).key for name, value in example.constants}

    def _arrays(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        call = self._kernel._bind(args, kwargs, self._constants)
        for name, value in call.constants:
            if Fingerprint(value).key != self._fingerprints.get(name):
                raise ArgumentValueError(
                    f"argument '{name}' is a compile-time constant, and {value!r} is not what {self.name} was "
                    "compiled for; compile it again, or call the kernel itself"
                )
        return call.arrays

    def _looked_at(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> list[Any]:
        arrays = self._arrays(args, kwargs)
        self._kernel._look_inside(self, self._probed, arrays)
        return arrays

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        is_verified = self._kernel._option("verify_options", "enable_pass_verify")
        is_plain = not kwargs and self._probed is None and not is_verified
        if not is_plain or (results := self._calls.take(args)) is NO_SHORTCUT:
            results = super().__call__(*(arrays := self._looked_at(args, kwargs)))
            if is_plain:
                self._calls.adopt(args, arrays, self._shortcuts)
        return self._kernel.signature.as_annotated(results)

    def _recompiled(self, source: ModuleOp) -> Self:
        twin = super()._recompiled(source)
        twin._calls = Shortcuts()
        return twin

    def run(self, *args: Any, **kwargs: Any) -> Any:
        results, profile = super().run(*self._looked_at(args, kwargs))
        return self._kernel.signature.as_annotated(results), profile

    def profile(self, *args: Any, **kwargs: Any) -> Any:
        return super().profile(*self._arrays(args, kwargs))


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Kernel: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Kernel]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Make a function a kernel. It takes NumPy arrays or CPU torch tensors, and compiles at its first call."""
    return functools.partial(Kernel, options=options) if function is None else Kernel(function, options)


def helper(function: Callable[..., Any] | None = None, /, **hints: Any) -> Any:
    """Mark a function that kernels call. Any plain function is inlined in the same way."""
    return function or helper


def compile(
    kernel: Callable[..., Any] | ModuleOp | str,
    /,
    *example_args: Any,
    target: Target | str | None = None,
    engine: str | None = None,
    strict: bool | None = None,
    options: Mapping[str, Any] | None = None,
    checks: bool = True,
    threads: int | None = None,
    **kwargs: Any,
) -> CompiledKernel:
    """Compile a kernel for arguments like these, or a module or its text, without running it."""
    if not callable(kernel):
        if example_args or kwargs:
            stray = f"the keyword {next(iter(kwargs))!r}" if kwargs else "example arguments"
            raise ArgumentTypeError(f"a module states its own shapes, so compile does not take {stray} with one")
        if strict:
            raise ArgumentValueError("strict mode checks how a kernel is written in Python, so it cannot check IR")
        return compile_module(kernel, target=target, engine=engine, options=options, checks=checks, threads=threads)
    if not isinstance(kernel, Kernel):
        kernel = kernel_in(kernel)
    try:
        call = kernel._bind(example_args, kwargs)
        compiled = kernel._compiled(
            call, Target.get(target), Engine.chosen(engine, checks, threads), {} if options is None else options, strict
        )
        return CompiledFunction(kernel, call, compiled)
    except PyptoError as error:
        raise with_user_frames(error, error.__traceback__) from None


def kernel_in(function: Any) -> Kernel:
    """The kernel under some decorators, or else a new one for a plain function."""
    inner = function
    while inner is not None and not isinstance(inner, Kernel):
        inner = getattr(inner, "__wrapped__", None)
    return inner or Kernel(function, {})
