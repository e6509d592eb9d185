"""Runs a program after every pass, and names the first that changes its result."""

from __future__ import annotations

import copy
import traceback
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from pypto.debug.comparison import compare
from pypto.debug.dumps import with_source_lines
from pypto.debug.policies import Jitter
from pypto.debug.shadow import Shadow, widened
from pypto.debug.states import Program, runnable
from pypto.debug.subject import Outputs, Subject
from pypto.debug.tolerance import allowance, element_in, error_of, noise_of
from pypto.dialects import pto
from pypto.dialects.annotations import INDEPENDENT
from pypto.driver.arguments import Array
from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.files import StrPath, make_folder, write_whole
from pypto.driver.kernel import is_tensor_level
from pypto.driver.parsing import new_context
from pypto.errors import CompileError, HazardError, OutOfBoundsError, PyptoError
from pypto.lowering.insert_sync import InsertSyncPass
from pypto.lowering.pipeline import OPTIONS, PyptoPipelinePass

_JITTERED_RUNS = 3
_MARGIN = 3


class Step(NamedTuple):
    name: str
    outcome: str
    """ "unchanged" if the pass left the IR as it was; else "identical", "within rounding" or "wrong" for the result."""


@dataclass(frozen=True)
class PassReport:
    """It is true if no pass is at fault."""

    name: str
    steps: tuple[Step, ...]
    """The passes that ran. None runs after one that is wrong."""
    culprit: str | None = None
    detail: str = ""

    @property
    def passed(self) -> bool:
        return self.culprit is None

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        if self.culprit is None:
            return f"{self.name} keeps its result through all {len(self.steps)} passes"
        return f"the pass {self.culprit} breaks {self.name}: {self.detail}"


def steps_of(passes: Sequence[ModulePass], module: ModuleOp) -> Iterator[ModulePass]:
    """With each pipeline taken apart."""
    for step in passes:
        yield from step.passes(module) if isinstance(step, PyptoPipelinePass) else [step]


def save_dump(folder: StrPath, number: int, name: str, module: ModuleOp) -> None:
    make_folder(folder)
    write_whole(Path(folder, f"{number:02}-{name}.mlir"), with_source_lines(module).encode(errors="replace"))


def verify_subject(
    subject: Subject,
    passes: Sequence[ModulePass] | None = None,
    dump: StrPath | None = None,
    context: Context | None = None,
    block_dim: int = 1,
) -> PassReport:
    module, context = subject.module.clone(), context or new_context()
    if dump is not None:
        save_dump(dump, 0, "input", module)
    judge = _Judge(subject, subject.run(runnable(module, is_synchronized=False, block_dim=block_dim)))
    steps: list[Step] = []
    is_synchronized = False
    signaller: ModulePass | None = None
    """The pass that placed semaphores among tensor ops, which run in program order whatever those say."""

    def blame(step: ModulePass, detail: str) -> PassReport:
        switches = [f.name for f in fields(step) if OPTIONS.get(f.name) is type(step) and getattr(step, f.name) is True]
        advice = f"\nIt may help to turn off the option {' or '.join(switches)}." if switches else ""
        marked = [*(Step(s.name, "wrong") if s.name == step.name != name else s for s in steps), Step(name, "wrong")]
        return PassReport(subject.name, tuple(marked), step.name, detail + advice)

    for step in steps_of([PyptoPipelinePass()] if passes is None else passes, module):
        name, before = step.name, module.clone()
        try:
            with without_ir_dumps():
                step.apply(context, module)
        except PyptoError:
            raise
        except Exception as error:
            return blame(step, f"it fails with {traceback.format_exception_only(error)[0].strip()}")
        try:
            verify(module)
        except CompileError as error:
            return blame(step, f"it leaves malformed IR\n{error}")
        if dump is not None:
            save_dump(dump, len(steps) + 1, name, module)
        is_synchronized |= (synchronizes := isinstance(step, InsertSyncPass))
        if not synchronizes and module.is_structurally_equivalent(before):
            steps.append(Step(name, "unchanged"))
            continue
        try:
            outputs = subject.run(runnable(module, is_synchronized=is_synchronized, block_dim=block_dim))
        except PyptoError as error:
            if isinstance(error, HazardError) and _breaks_its_promise(subject, passes, context):
                raise
            if signaller is not None and judge.accepts(runnable(module, is_synchronized=False, on_one_core=True)):
                return blame(signaller, f"its signals between the cores fail, once {name} lets them be tried\n{error}")
            return blame(step, f"after it, the program faults\n{error}")
        if (difference := judge.difference(outputs)) is not None:
            return blame(step, f"it changes the result\n{difference}")
        steps.append(Step(name, "identical" if judge.are_identical(outputs) else "within rounding"))
        has_signals = any(isinstance(op, pto.Semaphore) for op in module.walk())
        signaller = (signaller or step) if has_signals and is_tensor_level(module) else None
    return PassReport(subject.name, tuple(steps))


def _breaks_its_promise(subject: Subject, passes: Sequence[ModulePass] | None, context: Context) -> bool:
    """Whether all is well once the loops that the author declared `parallel` are not taken to be."""
    if not any(INDEPENDENT in op.attributes for op in subject.module.walk()):
        return False
    cautious = copy.copy(subject)
    cautious.module = subject.module.clone()
    for op in cautious.module.walk():
        op.attributes.pop(INDEPENDENT, None)
    return verify_subject(cautious, passes, context=context).passed


class _Judge:
    """A pass may reorder sums and approximate functions. That moves a result as far as the kernel is sensitive."""

    def __init__(self, subject: Subject, expected: Outputs):
        self._subject, self._expected = subject, expected
        self._latest = expected

    def accepts(self, program: Program) -> bool:
        try:
            return self.difference(self._subject.run(program)) is None
        except PyptoError:
            return False

    def are_identical(self, outputs: Outputs) -> bool:
        """To those of the pass before."""
        before, self._latest = self._latest, outputs
        return not any(error_of(widened(outputs[name]), widened(before[name])).any() for name in outputs)

    def difference(self, outputs: Outputs) -> str | None:
        for name, expected in self._expected.items():
            actual = outputs[name]
            if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
                return f"{name} is {actual.dtype}{list(actual.shape)}, not {expected.dtype}{list(expected.shape)}"
            element, wanted = element_in(expected), np.atleast_1d(widened(expected))
            errors, allowed = error_of(widened(actual), wanted), allowance(wanted, element, noise_of(element))
            if (errors > allowed).any() and not self._is_that_sensitive(name, errors - allowed):
                report = str(compare(actual, expected, atol=0, rtol=noise_of(element), equal_nonfinite=True))
                return "\n".join([f"{name} is no longer what it was", *report.splitlines()[1:]])
        return None

    def _is_that_sensitive(self, name: str, excess: Array) -> bool:
        moved = np.concatenate([np.zeros(1), *self._jittered_errors.get(name, ())])
        largest = moved.max(initial=0, where=np.isfinite(moved))
        return bool(np.where(np.isinf(excess), np.isinf(moved).any(), excess <= _MARGIN * largest).all())

    @cached_property
    def _jittered_errors(self) -> dict[str, list[Array]]:
        """How far each output moves when roundings go another way."""
        found: dict[str, list[Array]] = {}
        if not is_tensor_level(self._subject.module):
            return found
        shadow = Shadow(self._subject)
        for seed in range(_JITTERED_RUNS):
            try:
                outputs = shadow.outputs(Jitter(seed))
            except OutOfBoundsError:
                continue
            for name, buffer in outputs.items():
                if buffer.array.shape == self._expected[name].shape:
                    errors = error_of(widened(buffer.array), widened(self._expected[name]))
                    found.setdefault(name, []).append(errors.ravel())
        return found
