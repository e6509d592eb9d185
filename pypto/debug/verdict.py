"""Runs the checks, the comparison, the bisection and the pass verification, and draws one conclusion."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pypto.debug.bisection import Bisection
from pypto.debug.comparison import Comparison, compare
from pypto.debug.findings import MISMATCH, Finding
from pypto.debug.goldens import Goldens
from pypto.debug.passes import PassReport, verify_subject
from pypto.debug.subject import Outputs, Subject
from pypto.driver import CompiledKernel
from pypto.driver.arguments import Array
from pypto.driver.files import StrPath
from pypto.driver.kernel import is_tensor_level
from pypto.errors import HazardError, OutOfBoundsError, PyptoError, UninitializedError
from pypto.frontend.kernel import CompiledFunction

_FAULTS = (HazardError, OutOfBoundsError, UninitializedError)


@dataclass
class Verdict:
    name: str
    arguments: str = ""
    has_golden: bool = False
    fault: PyptoError | None = None
    """What the compiler's or the simulator's checks found."""
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    unjudged: tuple[str, ...] = ()
    """The outputs for which a golden gave no values."""
    unwritten: dict[str, int] = field(default_factory=dict)
    """Without a golden, how many elements are left out of each output that is never read. That may be meant."""
    references: dict[str, Array] = field(default_factory=dict)
    is_bisected: bool = False
    finding: Finding | None = None
    passes: PassReport | None = None

    @property
    def at_fault(self) -> str | None:
        """ "kernel", "compiler" or None."""
        if self.passes is not None and not self.passes:
            return "compiler"
        misses_golden = self.has_golden and not all(self.comparisons.values())
        return "kernel" if self.fault or self.finding or misses_golden else None

    @property
    def conclusion(self) -> str:
        if self.passes is not None and not self.passes:
            return f"the compiler is at fault: its pass {self.passes.culprit} changes what the kernel does."
        if self.fault is not None:
            place = f" at {self.fault.location}" if self.fault.location else ""
            return f"the kernel is at fault{place}: {self.fault.message.splitlines()[0]}."
        if (found := self.finding) is not None:
            what = (
                f"{found.name!r} differs from its golden" if found.cause == MISMATCH else f"{found.cause} in {found.op}"
            )
            return f"the kernel is at fault at {found.file}:{found.line}: {what}."
        missed = ", ".join(repr(name) for name, comparison in self.comparisons.items() if not comparison)
        if self.at_fault and not self.is_bisected:
            return f"the kernel is at fault: {missed} differs from its golden."
        if self.at_fault:
            return f"the kernel is too sensitive: {missed} misses its golden when sums are taken in another order."
        if self.unwritten:
            gaps = " and ".join(f"{count} elements of {name!r}" for name, count in self.unwritten.items())
            return f"no fault found, but the kernel never writes {gaps}. Give a golden to check that this is meant."
        if missed:
            return f"no fault found: {missed} differs from float64 only by the rounding of its dtypes."
        if self.unjudged:
            return f"no fault found, but the golden has no values for {', '.join(map(repr, self.unjudged))}."
        if self.has_golden and (count := sum(comparison.nonfinite for comparison in self.comparisons.values())):
            return f"the kernel matches its golden, but {count} elements are NaN or infinite in both."
        if self.has_golden:
            return "the kernel is right on these arguments."
        return "no fault found. Without a golden, the formula itself is not checked."


def examine(
    verdict: Verdict,
    compiled: CompiledKernel,
    plain: Subject,
    annotated: Subject,
    golden: Mapping[str, Any] | None,
    limits: Mapping[str, Any],
    dump: StrPath | None = None,
    block_dim: int = 1,
) -> None:
    """Fills in `verdict`. The subjects are the kernel as it is compiled, and as `bisect` traces it."""

    def simulate(arguments: Any) -> tuple[Any, ...]:
        # These are the program's arguments, which a Python kernel's own call would take for its function's.
        call = CompiledKernel.__call__ if isinstance(compiled, CompiledFunction) else type(compiled).__call__
        results = call(compiled, *arguments, block_dim=block_dim)
        return results if isinstance(results, tuple) else () if results is None else (results,)

    verdict.has_golden = golden is not None
    for subject in (plain, annotated):
        subject.expect(golden or ())
    try:
        outputs = plain.run(simulate)
    except _FAULTS as fault:
        verdict.fault = fault
    else:
        _compare_and_bisect(verdict, annotated, outputs, golden, limits)
    if verdict.fault is None or is_tensor_level(plain.module):
        try:
            verdict.passes = verify_subject(plain, dump=dump, block_dim=block_dim)
        except _FAULTS as fault:
            # It is there before any pass.
            verdict.fault = verdict.fault or fault


def _compare_and_bisect(
    verdict: Verdict, subject: Subject, outputs: Outputs, golden: Mapping[str, Any] | None, limits: Mapping[str, Any]
) -> None:
    verdict.references = Goldens(subject, outputs, golden).outputs
    verdict.unjudged = tuple(name for name in outputs if golden is not None and name not in verdict.references)
    if is_tensor_level(subject.module):
        try:
            bisection = Bisection(subject, golden, **limits)
        except _FAULTS as fault:
            # The compiler drops work that nothing uses, and its faults with it.
            verdict.fault = fault
            return
        only_written = subject.only_written()
        for name, reference in bisection.reference.items() if golden is None else ():
            written = bisection.written(name)
            verdict.references[name] = np.where(written, reference, outputs[name].astype(reference.dtype))
            if name in only_written and not written.all():
                verdict.unwritten[name] = int(np.count_nonzero(~written))
        verdict.finding, verdict.is_bisected = bisection.find(), True
    for name, reference in verdict.references.items():
        is_excused = golden is not None or verdict.finding is None
        verdict.comparisons[name] = compare(outputs[name], reference, equal_nonfinite=is_excused, **limits)
