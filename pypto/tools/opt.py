"""`pypto-opt`: `xdsl-opt`, with errors at `file:line:column` and output that is written whole or not at all."""

from __future__ import annotations

import argparse
import re
import sys
from collections.abc import Iterator, Sequence
from itertools import count

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from pypto.debug.passes import save_dump, steps_of, verify_subject
from pypto.debug.subject import Subject
from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.files import read_program, read_stream
from pypto.driver.parsing import ProgramSyntaxError, parse_module
from pypto.driver.signature import parameters_of
from pypto.errors import ArgumentValueError, CompileError, PyptoError, VerificationError
from pypto.tools.reporting import exit_status, write_output
from pypto.tools.sample_arguments import make_arguments


class PyptoOptMain(xDSLOptMain):
    version_format = "pypto-opt, built on xdsl {xdsl_version}"

    def __init__(self, args: Sequence[str] | None = None):
        super().__init__("Run passes on pypto and pto IR.", args)

    def register_all_arguments(self, arg_parser: argparse.ArgumentParser) -> None:
        super().register_all_arguments(arg_parser)
        add = arg_parser.add_argument
        add(
            "--verify-passes",
            action="store_true",
            help="Run the IR after each pass, and name one that changes the result",
        )
        add(
            "--argument",
            action="append",
            default=[],
            metavar="[NAME=]VALUE",
            help="For --verify-passes: a .npy file, a shape such as 64x128 or a number; the rest are made up",
        )
        add("--dump-passes", metavar="FOLDER", help="Save the IR after each pass there, with its source lines")

    def setup_pipeline(self) -> None:
        try:
            super().setup_pipeline()
        except (ArgSpecParseError, ParseError, ValueError) as error:
            raise ArgumentValueError(f"cannot run the passes {self.args.passes!r}: {error}") from None
        # xDSL's callback would verify too, but without saying where.
        self._verifies, self.args.disable_verify = not self.args.disable_verify, True
        self._given = self.pipeline

    def _lower(self, module: ModuleOp) -> None:
        passes, report, dump = self._given.passes, self._given.callback, self.args.dump_passes
        if self.args.verify_passes:
            self._verify_passes(module)
        elif dump is not None:
            save_dump(dump, 0, "input", module)
        if dump is not None or self.args.print_between_passes:
            passes = tuple(steps_of(passes, module))
        numbers = count(1)

        def after_pass(previous: ModulePass | None, module: ModuleOp, following: ModulePass | None) -> None:
            if previous is not None and self._verifies:
                verify(module)
            if previous is not None and dump is not None:
                save_dump(dump, next(numbers), previous.name, module)
            if report is not None:
                report(previous, module, following)

        self.pipeline = PassPipeline(passes, after_pass)
        self.apply_passes(module)

    def _verify_passes(self, module: ModuleOp) -> None:
        arguments = make_arguments(parameters_of(module), self.args.argument, np.random.default_rng(0))
        report = verify_subject(Subject(module, arguments), self._given.passes, self.args.dump_passes, self.ctx)
        if not report:
            raise VerificationError(str(report))
        print(report, file=sys.stderr)

    def run(self) -> None:
        if self.args.input_file in (None, "-"):
            name, text = "<stdin>", read_stream(sys.stdin.buffer, "<stdin>")
        else:
            name, text = self.args.input_file, read_program(self.args.input_file)
        outputs = [self._process(chunk, name) for chunk in self._chunks(text)]
        write_output(self.args.output_file, "// -----\n".join(outputs))

    def _chunks(self, text: str) -> Iterator[str]:
        """Each is padded in front, so that its lines keep their numbers."""
        lines_before = 0
        for chunk in re.split(r"// -----+", text) if self.args.split_input_file else [text]:
            yield "\n" * lines_before + chunk
            lines_before += chunk.count("\n")

    def _process(self, text: str, name: str) -> str:
        try:
            implicit = not self.args.no_implicit_module
            module = parse_module(text, name, context=self.ctx, implicit_module=implicit, verify=self._verifies)
            try:
                with without_ir_dumps():
                    self._lower(module)
                    return self.output_resulting_program(module)
            except DiagnosticException as error:
                raise CompileError(str(error)) from None
        except PyptoError as error:
            if self.args.parsing_diagnostics if isinstance(error, ProgramSyntaxError) else self.args.verify_diagnostics:
                # Without the quoted line, which a FileCheck pattern could match by mistake.
                return f"{error.location}: {error.message}\n" if error.location else f"{error.message}\n"
            raise


def main(args: Sequence[str] | None = None) -> int:
    return exit_status(lambda: PyptoOptMain(args).run())
