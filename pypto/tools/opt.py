"""`pypto-opt`: `xdsl-opt`, with errors at `file:line:column` and output that is written whole or not at all."""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator, Sequence

from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.utils.exceptions import ArgSpecParseError, DiagnosticException, ParseError
from xdsl.xdsl_opt_main import xDSLOptMain

from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.files import read_program, read_stream
from pypto.driver.parsing import ProgramSyntaxError, parse_module
from pypto.errors import ArgumentValueError, CompileError, PyptoError
from pypto.tools.reporting import exit_status, write_output


class PyptoOptMain(xDSLOptMain):
    version_format = "pypto-opt, built on xdsl {xdsl_version}"

    def __init__(self, args: Sequence[str] | None = None):
        super().__init__("Run passes on pypto and pto IR.", args)

    def setup_pipeline(self) -> None:
        try:
            super().setup_pipeline()
        except (ArgSpecParseError, ParseError, ValueError) as error:
            raise ArgumentValueError(f"cannot run the passes {self.args.passes!r}: {error}") from None
        # xDSL's callback would verify too, but without saying where.
        self._verifies, self.args.disable_verify = not self.args.disable_verify, True
        report = self.pipeline.callback

        def after_pass(previous: ModulePass | None, module: ModuleOp, following: ModulePass | None) -> None:
            if previous is not None and self._verifies:
                verify(module)
            if report is not None:
                report(previous, module, following)

        self.pipeline = PassPipeline(self.pipeline.passes, after_pass)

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
                    self.apply_passes(module)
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
