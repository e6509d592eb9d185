"""`pypto verify`: says whether a kernel is right, and if not whose fault it is."""

from __future__ import annotations

import argparse
import inspect
import os
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import numpy as np

from pypto.debug.comparison import array_of
from pypto.debug.kernels import subject_of
from pypto.debug.page import as_html
from pypto.debug.reports import as_json, as_text
from pypto.debug.subject import Subject
from pypto.debug.verdict import Verdict, examine
from pypto.driver import CompiledKernel, load
from pypto.driver.arguments import is_array, to_torch
from pypto.driver.files import read_program, write_whole
from pypto.errors import ArgumentTypeError, ArgumentValueError, CompileError, PyptoError
from pypto.frontend.kernel import compile
from pypto.target import Target
from pypto.tools.python_kernels import call_from_file, function_from_file, reporting_users_errors, split_reference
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
        given = _called(function_from_file(options.inputs, "--inputs")) if options.inputs else ()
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
        read_program(options.program)
        try:
            compiled = load(options.program, options.auto_sync, target, options.engine, options=switches)
        except CompileError as error:
            return Verdict(options.program, fault=error)
        arguments = make_arguments(compiled.parameters, options.arguments, random)
        verdict, values = (
            Verdict(compiled.name),
            {p.name: a for p, a in zip(compiled.parameters, arguments, strict=True)},
        )
        plain = annotated = subject_of(compiled, arguments, {})
    verdict.arguments = f"({', '.join(f'{n}={described(v)}' for n, v in values.items())}) on {compiled.target.name}"
    if (fault := plain.lack_of_outputs()) is not None:
        verdict.fault = fault
        return verdict
    limits = {name: value for name in ("standard", "atol", "rtol") if (value := getattr(options, name)) is not None}
    expected = golden and _golden_values(golden, compiled, plain, values)
    examine(verdict, compiled, plain, annotated, expected, limits, options.dump, options.block_dim)
    return verdict


def _called(function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    with reporting_users_errors(Path(inspect.unwrap(function).__code__.co_filename)):
        return function(*args, **kwargs)


def _golden_values(
    function: Callable[..., Any], compiled: CompiledKernel, subject: Subject, values: Mapping[str, Any]
) -> Mapping[str, Any]:
    """The function takes arguments by the kernel's names for them, or else the inputs, or all of them, in order."""
    convert = to_torch if _wants_torch(function) else np.asarray
    copies = {
        name: convert(array_of(value, name).array.copy()) if is_array(value) else value
        for name, value in values.items()
    }
    written = [parameter.name for parameter in subject.parameters if parameter.is_written]
    only_written = subject.only_written()
    inputs = [value for name, value in copies.items() if name not in only_written]
    signature = inspect.signature(function)
    named = {name: copies[name] for name in signature.parameters if name in copies}
    calls: list[tuple[list[Any], dict[str, Any]]] = [([], named)] if named else []
    used = [value for name, value in copies.items() if name not in (*only_written, *subject.untouched)]
    choices = inputs, list(filter(is_array, inputs)), list(copies.values()), used, list(filter(is_array, used))
    calls += [(items, {}) for items in choices]
    for args, kwargs in calls:
        try:
            signature.bind(*args, **kwargs)
        except TypeError:
            continue
        returned = _called(function, *args, **kwargs)
        break
    else:
        raise ArgumentTypeError(
            f"the golden {function.__name__}({', '.join(signature.parameters)}) fits neither the names nor the number "
            f"of the arguments of {compiled.name}({', '.join(values)})"
        )
    if isinstance(returned, Mapping):
        return returned
    if returned is None:
        if not any(copies.get(name) is item for name in written for item in (*args, *kwargs.values())):
            raise ArgumentValueError(f"the golden {function.__name__} returns nothing, and takes no output to write")
        filled = [name for name in subject.untouched if name in copies and _differs(copies[name], values[name], name)]
        return {name: copies[name] for name in (*written, *filled)}
    items = returned if isinstance(returned, tuple | list) else [returned]
    results = list(subject.outputs(subject.parameters, subject.entry.function_type.outputs.data))
    with_untouched = dict.fromkeys([*(name for name in values if name in (*written, *subject.untouched)), *results])
    for names in (results, [name for name in results if name in only_written or name not in written], with_untouched):
        if len(items) == len(names):
            return dict(zip(names, items, strict=True))
    raise ArgumentValueError(
        f"the golden {function.__name__} returns {len(items)} arrays, but the outputs are {', '.join(results)}; "
        "return one for each, or a dict by name"
    )


def _differs(after: Any, before: Any, name: str) -> bool:
    return array_of(after, name).array.tobytes() != array_of(before, name).array.tobytes()


def _wants_torch(function: Any) -> bool:
    inner = inspect.unwrap(function)
    libraries = {
        name: getattr(value, "__name__", "").partition(".")[0]
        for name, value in inner.__globals__.items()
        if inspect.ismodule(value)
    }
    used = {libraries.get(name) for name in inner.__code__.co_names}
    return "torch" in used or ("numpy" not in used and "torch" in libraries.values())
