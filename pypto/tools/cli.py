"""`pypto`: runs, checks, profiles or emits a program from the shell."""

from __future__ import annotations

import argparse
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from pypto._version import __version__
from pypto.backend import EMITTERS
from pypto.backend.identifiers import function_name
from pypto.dialects.pto.sync import BufferToken, PipePair, RoleFlag
from pypto.driver import CompiledKernel, load
from pypto.driver.arguments import Array
from pypto.driver.files import save_array
from pypto.driver.kernel import is_tensor_level
from pypto.driver.tile_kernel import TileKernel
from pypto.frontend.diagnostics import is_user_file
from pypto.target import PRESETS
from pypto.tools.python_kernels import compile_from_file, refuse_flags_for_ir, split_reference
from pypto.tools.reporting import described, exit_status, write_output
from pypto.tools.sample_arguments import Job, make_arguments

_CHECK_ADDS_SYNC = "only to IR that has no flags; tile assembly is checked as written"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="pypto", description="Compile and simulate Ascend NPU kernels.")
    parser.add_argument("--version", action="version", version=f"pypto-xdsl {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, action in (("run", _run), ("check", _check), ("verify", _verify), ("profile", _profile), ("emit", _emit)):
        command = commands.add_parser(name, help=action.__doc__, description=action.__doc__)
        command.set_defaults(action=action)
        command.add_argument("program", help="an IR file of either dialect, a file of tile assembly, or FILE.py:KERNEL")
        command.add_argument(
            "arguments",
            nargs="*",
            metavar="[NAME=]VALUE",
            help="a .npy file, a shape such as 64x128 to fill at random, or a number; the rest are made up",
        )
        command.add_argument("--target", help=f"the chip: {', '.join(PRESETS)}")
        command.add_argument("--engine", help="what runs the program: interpreter or fast")
        command.add_argument("--seed", type=_natural, default=0, help="for random arguments (default: 0)")
        command.add_argument(
            "--auto-sync",
            action=argparse.BooleanOptionalAction,
            default=None if action is _check else True,
            help=f"add missing sync (default: {_CHECK_ADDS_SYNC if action is _check else 'yes'})",
        )
        if action is _emit:
            command.set_defaults(block_dim=1)
            command.add_argument("-t", "--to", choices=list(EMITTERS), help="by default, as -o's suffix says, or pto")
            command.add_argument("-o", "--output", metavar="FILE", help="instead of standard output")
        else:
            command.add_argument("--block-dim", type=int, default=1, help="blocks for a bare device function")
        if action is _profile:
            command.add_argument("--html", metavar="FILE", help="save a page with the timeline, buffers and roofline")
            command.add_argument("--trace", metavar="FILE", help="save JSON for Perfetto or Chrome")
        if action is _run:
            command.add_argument("-o", "--output", metavar="FOLDER", help="save each output there, as NAME.npy")
        if action is _verify:
            _add_verify_options(command)
    return parser


def _add_verify_options(command: argparse.ArgumentParser) -> None:
    add = command.add_argument
    add("--golden", metavar="FILE.py:FUNCTION", help="gives the right outputs (default: the kernel in float64)")
    add("--inputs", metavar="FILE.py:FUNCTION", help="gives the arguments, as a tuple or as a dict by name")
    add("--standard", choices=["dual", "mixed"], help="for the comparison (default: dual)")
    add("--atol", type=float, help="replaces the standard")
    add("--rtol", type=float, help="replaces the standard")
    add("--strict", action="store_true", default=None, help="also check that the vendor's compiler would take it")
    add("--no-fusion", dest="fusion", action="store_false", default=None, help="make each op a stage of its own")
    add("--no-reuse", dest="reuse", action="store_false", default=None, help="give each tile bytes of its own")
    add("--barriers-only", action="store_true", default=None, help="use full barriers in place of flags")
    add("--dump", metavar="FOLDER", help="save the IR after each pass there, with its source lines")
    add("--html", metavar="FILE", help="also write a page with a heat map of the errors")
    add("--json", action="store_true", help="print the report as JSON")


def _natural(word: str) -> int:
    if not (word.isascii() and word.isdigit()):
        raise argparse.ArgumentTypeError(f"{word!r} is not a whole number from 0 up")
    return int(word)


def _compile(options: argparse.Namespace, needs_arguments: bool = True) -> Job:
    random = np.random.default_rng(options.seed)
    if reference := split_reference(options.program):
        refuse_flags_for_ir(options.block_dim, options.auto_sync)
        return compile_from_file(*reference, options.arguments, random, options.target, options.engine)
    kernel = load(options.program, bool(options.auto_sync), options.target, options.engine)
    if options.auto_sync is None and _leaves_sync_to_compiler(kernel):
        if not is_tensor_level(kernel._source):
            print("remark: the program has no flags, so its sync is added; see --no-auto-sync", file=sys.stderr)
        kernel = load(options.program, True, options.target, options.engine)
    arguments = make_arguments(kernel.parameters, options.arguments, random) if needs_arguments else []
    return Job.of(kernel, arguments, *arguments, block_dim=options.block_dim)


def _leaves_sync_to_compiler(kernel: CompiledKernel) -> bool:
    """IR without flags is usual input for an assembler, while in tile assembly the author places the sync."""
    has_flags = any(isinstance(op, PipePair | RoleFlag | BufferToken) for op in kernel._source.walk())
    return not (has_flags or isinstance(kernel, TileKernel))


def _announce(kernel: CompiledKernel, arguments: Sequence[Any]) -> None:
    """Say what is about to run, since a fault may come from arguments that were made up."""
    shown = (f"{p.name}={described(value)}" for p, value in zip(kernel.parameters, arguments, strict=True))
    print(f"{kernel.name}({', '.join(shown)}) on {kernel.target.name}", flush=True)
    for remark in kernel.remarks:
        print(f"remark: {remark}", file=sys.stderr)


def _run(options: argparse.Namespace) -> None:
    """Simulate a program, and show its outputs and its modelled time."""
    kernel, arguments, run, _ = _compile(options)
    _announce(kernel, arguments)
    returned, profile = run()
    files: dict[str, Array] = {}
    for name, output in _outputs(kernel, arguments, returned):
        print(f"{name}: {described(output)} {_summary(output)}")
        files[name if name.isidentifier() and name not in files else function_name(name, files)] = output
    print(profile)
    if options.output is not None:
        for name, output in files.items():
            save_array(Path(options.output, f"{name}.npy"), output)


def _outputs(kernel: CompiledKernel, arguments: Sequence[Any], returned: Any) -> Iterator[tuple[str, Array]]:
    yield from ((p.name, value) for p, value in zip(kernel.parameters, arguments, strict=True) if p.is_written)
    if isinstance(returned, tuple):
        yield from ((f"result{number}", np.asarray(result)) for number, result in enumerate(returned))
    elif returned is not None:
        yield "result", np.asarray(returned)


def _summary(array: Array) -> str:
    values = array.astype(np.float64)
    finite = values[np.isfinite(values)]
    words = [f"min {finite.min():.6g}, mean {finite.mean():.6g}, max {finite.max():.6g}"] if finite.size else []
    return ", ".join(words + [f"{values.size - finite.size} not finite"] * (finite.size < values.size))


def _check(options: argparse.Namespace) -> None:
    """Simulate a program, and exit with 1 at its first fault."""
    kernel, arguments, run, _ = _compile(options)
    _announce(kernel, arguments)
    run()
    print("no fault found")


def _verify(options: argparse.Namespace) -> int:
    """Check, compare, bisect and verify the passes. Exit with 1 if the kernel is at fault, or 3 if the compiler is."""
    from pypto.tools import verify

    return verify.run(options)


def _profile(options: argparse.Namespace) -> None:
    """Estimate a program's time in the cycle model, without computing its values."""
    job = _compile(options)
    _announce(job.kernel, job.arguments)
    print(profile := job.profile(), flush=True)
    for path, save in ((options.html, profile.save_html), (options.trace, profile.save_trace)):
        if path is not None:
            save(path)
            print(f"saved {path}")


def _emit(options: argparse.Namespace) -> None:
    """Write a program as text for the vendor's assembler, or as PTO-ISA C++."""
    is_cpp = Path(options.output or "").suffix in (".cpp", ".cc", ".cxx", ".cce", ".hpp", ".h")
    kernel = _compile(options, needs_arguments=False).kernel
    write_output(options.output, kernel.emit(options.to or ("cpp" if is_cpp else "pto")))


def _show_warning(message: object, category: object, filename: str, lineno: int, *_: Any, **__: Any) -> None:
    place = f"{filename}:{lineno}: " if is_user_file(filename) else ""
    print(f"{place}warning: {message}", file=sys.stderr)


def main(args: Sequence[str] | None = None) -> int:
    parser = _parser()
    options, rest = parser.parse_known_args(args)
    # argparse takes positional words only before the first option.
    if unknown := [word for word in rest if word.startswith("-") and not word[1:2].isdigit()]:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    options.arguments += rest
    with warnings.catch_warnings():
        warnings.showwarning = _show_warning
        return exit_status(lambda: options.action(options))
