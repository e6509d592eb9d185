"""The ways in: a module, the text of one, tile assembly, or a file that holds either."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from pypto.assembly import is_assembly, parse_assembly
from pypto.dialects.annotations import set_options, set_target, target_of
from pypto.driver.bounds import check_length
from pypto.driver.diagnostics import verify
from pypto.driver.engines import Engine
from pypto.driver.files import StrPath, normalize, read_program
from pypto.driver.kernel import CompiledKernel
from pypto.driver.parsing import parse_module
from pypto.driver.tile_kernel import TileKernel
from pypto.errors import ArgumentTypeError, ArgumentValueError
from pypto.lowering.pipeline import checked_options
from pypto.target import Target


def compile_module(
    module: ModuleOp | str,
    *,
    target: Target | str | None = None,
    engine: str | None = None,
    auto_sync: bool = True,
    options: Mapping[str, Any] | None = None,
    checks: bool = True,
    threads: int | None = None,
) -> CompiledKernel:
    """Compile a module of either dialect, or its text. The module itself is left as it is."""
    runner = Engine.chosen(engine, checks, threads)
    chosen = None if target is None else Target.get(target)
    if isinstance(module, str):
        return _compile_text(normalize(module), "<text>", chosen, auto_sync, options, runner)
    if not isinstance(module, ModuleOp):
        raise ArgumentTypeError(f"expected a module or its text, not {type(module).__name__}")
    source = module.clone()
    set_target(source, chosen or target_of(source))
    verify(source)
    return _compile(source, auto_sync, options, runner)


def load(
    path: StrPath,
    auto_sync: bool = True,
    target: Target | str | None = None,
    engine: str | None = None,
    *,
    options: Mapping[str, Any] | None = None,
    checks: bool = True,
    threads: int | None = None,
) -> CompiledKernel:
    """Compile a file of IR or tile assembly: lower and allocate what is not yet so, and add the missing sync."""
    runner = Engine.chosen(engine, checks, threads)
    chosen = None if target is None else Target.get(target)
    return _compile_text(read_program(path), os.fspath(path), chosen, auto_sync, options, runner)


def _compile_text(
    text: str, name: str, target: Target | None, auto_sync: bool, options: Mapping[str, Any] | None, engine: Engine
) -> CompiledKernel:
    if is_assembly(text):
        check_length(text, name)
        if options:
            raise ArgumentValueError(f"{name} is tile assembly, which is scheduled as written and takes no options")
        return TileKernel(parse_assembly(text, name), target, auto_sync, engine)
    return _compile(parse_module(text, name, target=target), auto_sync, options, engine)


def _compile(source: ModuleOp, auto_sync: bool, options: Mapping[str, Any] | None, engine: Engine) -> CompiledKernel:
    set_options(source, checked_options({} if options is None else options))
    return CompiledKernel(source, auto_sync, engine)
