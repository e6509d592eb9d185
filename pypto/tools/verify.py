"""`pypto verify`: says whether a kernel is right, and if not whose fault it is."""

from __future__ import annotations

import argparse
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

import numpy as np

from pypto.debug.kernels import subject_of
from pypto.debug.page import as_html
from pypto.debug.reports import as_json, as_text
from pypto.debug.verdict import Verdict, examine
from pypto.driver import load
from pypto.driver.files import read_program, write_whole
from pypto.errors import ArgumentValueError, CompileError, PyptoError
from pypto.frontend.kernel import compile
from pypto.target import Target
from pypto.tools.golden_functions import golden_values
from pypto.tools.python_kernels import (
    call_from_file,
    call_users,
    function_from_file,
    refuse_flags_for_ir,
    reporting_users_errors,
    split_reference,
)
from pypto.tools.reporting import described, write_output
from pypto.tools.sample_arguments import make_arguments

_STATUS = {None: 0, "kernel": 1, "compiler": 3}
_CANNOT_START = 2


def run(options: argparse.Namespace) -> int:
    try:
        # What the user's own code prints must not get into the JSON.
        with redirect_stdout(sys.stderr if options.json else sys.stdout):
            verdict = _examined(options)
        write_output(None, as_json(verdict) if options.json else _shortened(as_text(verdict)))
        if options.html is not None:
            write_whole(options.html, as_html(verdict).encode(errors="replace"))
    except PyptoError as error:
        print(error, file=sys.stderr)
        return _CANNOT_START
    return _STATUS[verdict.at_fault]


def _shortened(text: str) -> str:
    """With paths relative to the working folder."""
    folder = Path.cwd()
    return text if folder == folder.parent else text.replace(f" {folder}{os.sep}", " ")


def _examined(options: argparse.Namespace) -> Verdict:
    random = np.random.default_rng(options.seed)
    target = options.target and Target.get(options.target)
    switches = {
        name: value for name in ("fusion", "reuse", "barriers_only") if (value := getattr(options, name)) is not None
    }
    golden = options.golden and function_from_file(options.golden, "--golden")
    if reference := split_reference(options.program):
        refuse_flags_for_ir(options.block_dim, options.auto_sync)
        given = call_users(function_from_file(options.inputs, "--inputs")) if options.inputs else ()
        kernel, call = call_from_file(*reference, options.arguments, random, given)
        verdict, values = Verdict(kernel.signature.name), dict(call.arguments)
        try:
            with reporting_users_errors(reference[0]):
                settings = {"target": target, "engine": options.engine, "strict": options.strict, "options": switches}
                compiled = compile(kernel, *call.args, **settings, **call.kwargs)
        except CompileError as error:
            verdict.fault = error
            return verdict
        plain, annotated = (subject_of(compiled, call.args, call.kwargs, annotated=flag) for flag in (False, True))
    else:
        if options.inputs or options.strict:
            raise ArgumentValueError("--inputs and --strict are for Python kernels")
        # A file that cannot be read is the command's fault, and not the kernel's.
        read_program(options.program)
        try:
            compiled = load(options.program, options.auto_sync, target, options.engine, options=switches)
        except CompileError as error:
            return Verdict(options.program, fault=error)
        arguments = make_arguments(compiled.parameters, options.arguments, random)
        verdict = Verdict(compiled.name)
        values = {p.name: argument for p, argument in zip(compiled.parameters, arguments, strict=True)}
        plain = annotated = subject_of(compiled, arguments, {})
    verdict.arguments = f"({', '.join(f'{n}={described(v)}' for n, v in values.items())}) on {compiled.target.name}"
    if (fault := plain.lack_of_outputs()) is not None:
        verdict.fault = fault
        return verdict
    limits = {name: value for name in ("standard", "atol", "rtol") if (value := getattr(options, name)) is not None}
    expected = golden and golden_values(golden, plain, values)
    examine(verdict, compiled, plain, annotated, expected, limits, options.dump, options.block_dim)
    return verdict
