"""Finds the op that explains a wrong output, by running the kernel with some of its roundings and not the others."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pypto.debug import findings
from pypto.debug.comparison import compare
from pypto.debug.findings import Finding
from pypto.debug.goldens import Goldens
from pypto.debug.history import Binding, History
from pypto.debug.policies import Cancellations, Replay, Survey, Suspect
from pypto.debug.shadow import Loss, Policy, Shadow, Site, widened
from pypto.debug.subject import Outputs, Subject, is_read
from pypto.debug.tolerance import allowance, element_in, error_of, noise_of
from pypto.dialects import pypto
from pypto.dialects.elements import is_float, size_of
from pypto.driver.arguments import Array
from pypto.driver.kernel import is_tensor_level
from pypto.errors import ArgumentTypeError, OutOfBoundsError
from pypto.interpreter.tensor import Evaluator

_TIE = 4
"""A decision is a tie if it is within this many times the rounding noise of going the other way."""
_GROSS = 30
"""The search is about the errors within this factor of the largest."""
_SHARE_ALLOWED = 1e-3
_NEGLIGIBLE = 1e-5


@dataclass
class _Symptom:
    """The cells of one output that need explaining."""

    name: str
    cells: Array
    actual: Array
    reference: Array

    def progress(self, outputs: Outputs | None) -> Array:
        """For each cell, how much of its error another run has, from 0 to 1."""
        if outputs is None or outputs[self.name].shape != self.cells.shape:
            return np.ones(1)
        reference = self.reference[self.cells]
        part, whole = (error_of(values[self.cells], reference) for values in (outputs[self.name], self.actual))
        return np.where(np.isinf(whole), np.isinf(part), np.minimum(part, whole) / np.where(np.isinf(whole), 1, whole))


class Bisection:
    def __init__(self, subject: Subject, golden: Mapping[str, Any] | None = None, **limits: Any):
        """`limits` are those of `compare`."""
        if not is_tensor_level(subject.module):
            raise ArgumentTypeError(f"{subject.name} is tile code, and only a tensor program can be bisected")
        self._subject, self._limits = subject, limits
        if isinstance(golden, Mapping) and golden:
            subject.expect(golden)
        elif (fault := subject.lack_of_outputs()) is not None:
            raise fault
        self.declared = subject.run(Evaluator(subject.module).run)
        """The outputs, with every op rounded to its dtype."""
        self._goldens = Goldens(subject, self.declared, golden)
        self._shadow, self._survey = Shadow(subject), Survey(self._goldens.variables)
        self._buffers = self._shadow.outputs(self._survey)
        self._actual = {name: widened(buffer.array) for name, buffer in self._buffers.items()}
        self._noise = noise_of(*(pypto.element_type(p.values[0]) for p in subject.parameters if p.is_array))
        self._slack = _TIE * max(self._noise, noise_of(*(element_in(a) for a in self.declared.values())))
        self.reference = self._replay() or self._actual
        """The outputs of the shadow."""

    def written(self, name: str) -> Array:
        return self._survey.writers(self._buffers[name]) > 0

    def find(self) -> Finding | None:
        if found := self._goldens.first_wrong_variable(self._survey.bindings(), self._exact_bindings, self._noise):
            return found
        for explain in (self._explain_nonfinite, self._explain_error, self._explain_small_output):
            for name in self._actual:
                if (found := explain(name)) is not None:
                    return found
        return None

    def _exact_bindings(self) -> list[Binding]:
        self._run(history := History(self._goldens.variables))
        return history.bindings()

    def _run(self, policy: Policy) -> Outputs | None:
        try:
            return {name: widened(buffer.array) for name, buffer in self._shadow.outputs(policy).items()}
        except OutOfBoundsError:
            # A changed value became an index.
            return None

    def _replay(self, *args: Any) -> Outputs | None:
        return self._run(Replay(self._survey, self._slack, *args))

    # What is wrong

    def _explain_nonfinite(self, name: str) -> Finding | None:
        actual, reference = self._actual[name], self.reference[name]
        marks = self._buffers[name].read()[1]
        if marks is None:
            return None
        cells = np.isin(marks, list(self._survey.sources))
        if (golden := self._goldens.outputs.get(name)) is not None:
            cells &= error_of(actual, widened(golden)) > 0
        if not cells.any():
            return None
        if (curable := cells & np.isfinite(reference)).any():
            return self._search(_Symptom(name, curable, actual, reference))
        arguments = zip(self._subject.parameters, self._subject.arguments(), strict=True)
        holding_nan = [p.name for p, a in arguments if p.is_array and is_read(p.values[0]) and (a != a).any()]
        return findings.of_source(self._survey.sources[int(marks[cells].max())], holding_nan, name)

    def _explain_error(self, name: str) -> Finding | None:
        if (golden := self._goldens.outputs.get(name)) is not None:
            return self._explain_against(name, golden)
        cells = self.written(name) & np.isfinite(self.reference[name])
        if compare(self.declared[name][cells], self.reference[name][cells], **self._limits):
            return None
        symptom = self._beyond_noise(name, 1)
        return self._search(symptom) if symptom else None

    def _explain_small_output(self, name: str) -> Finding | None:
        """The standard lets any error below 0.001 pass, even in an output that is smaller than that throughout."""
        symptom = None if name in self._goldens.outputs else self._beyond_noise(name, 16)
        if symptom is None:
            return None
        # A residual, whose true value is 0, is rounding noise by nature.
        actual, reference = (np.abs(values[symptom.cells]) for values in (symptom.actual, symptom.reference))
        return self._search(symptom) if np.median(reference) > _NEGLIGIBLE * np.median(actual) else None

    def _beyond_noise(self, name: str, margin: float) -> _Symptom | None:
        actual, reference, element = self._actual[name], self.reference[name], element_in(self.declared[name])
        cells = self.written(name) & np.isfinite(reference)
        allowed = margin * allowance(np.where(cells, reference, 0), element, max(noise_of(element), self._noise / 4))
        errors = np.where(cells, error_of(actual, reference), 0)
        wrong = errors > allowed
        if wrong.sum() <= _SHARE_ALLOWED * cells.sum() * is_float(element):
            return None
        excess = np.where(wrong, errors / np.where(allowed > 0, allowed, np.maximum(errors, 1e-300)), 0)
        return _Symptom(name, wrong & (excess >= excess.max() / _GROSS), actual, reference)

    def _explain_against(self, name: str, golden: Array) -> Finding | None:
        comparison = compare(self.declared[name], golden, equal_nonfinite=True, **self._limits)
        if comparison:
            return None
        actual, errors = self._actual[name], comparison.errors
        cells = comparison.wrong & (errors >= errors[comparison.wrong].max() / _GROSS)
        for slack in (self._slack, 0):
            self._slack = slack
            reference = (self._replay() or self._actual)[name]
            cured = cells & (error_of(reference, widened(golden)) < errors / 2)
            if cured.sum() > cells.sum() / 2:
                return self._search(_Symptom(name, cured, actual, reference))
        writers = self._survey.writers(self._buffers[name])
        if writers[cells].all():
            return findings.of_wrong_write(self._survey.moment(int(writers[cells].min())), comparison, name)
        last = self._survey.moment(int(writers.max())).op if writers.any() else self._subject.entry
        return findings.of_missing_write(last, int(np.count_nonzero(comparison.wrong & (writers == 0))), name)

    # Why

    def _search(self, symptom: _Symptom) -> Finding | None:
        """Losses are suffered in the order in which they first happen, until half of the error is there."""
        suspects = list(self._survey.suspects)
        if not suspects:
            return None
        is_finite = bool(np.isfinite(symptom.actual[symptom.cells]).all())
        shares: dict[int, float] = {}

        def share(last: int) -> float:
            if last not in shares:
                progress = symptom.progress(self._replay(dict.fromkeys(suspects[: last + 1], math.inf)))
                shares[last] = float(progress.mean() if is_finite else progress.max())
            return shares[last]

        culprit = _first(len(suspects), lambda last: share(last) >= 0.5)
        site, loss = suspects[culprit]
        if loss is Loss.ROUNDING:
            if (found := self._cancellation(symptom, suspects[: culprit + 1])) is not None:
                return found
            # The ops that follow a narrowing cast round as coarsely as it does, and only because of it.
            earlier = _first(culprit + 1, lambda last: share(last) >= 0.2)
            if not findings.is_narrowing(site) and findings.is_narrowing(suspects[earlier][0]):
                culprit = earlier
        return self._locate(symptom, suspects[:culprit], suspects[culprit])

    def _locate(self, symptom: _Symptom, before: Sequence[Suspect], culprit: Suspect) -> Finding | None:
        """Finds the first execution of the culprit that does real harm."""
        site, loss = culprit
        samples, progress = {}, {}

        def harm(turn: int) -> Array:
            if turn not in progress:
                policy = Replay(self._survey, self._slack, {**dict.fromkeys(before, math.inf), culprit: turn + 1})
                progress[turn] = symptom.progress(self._run(policy))
                samples[turn] = policy.samples.get(culprit)
            return progress[turn]

        last = self._survey.executions[site] - 1
        full, none = harm(last), harm(-1) if last else 0
        gain = np.maximum(full - none, 0)
        affected = gain >= gain.max() / 2
        turn = _first(last + 1, lambda turn: bool((affected & (harm(turn) - none >= gain / 2)).any()))
        sample = samples[turn] or samples[last]
        return sample and findings.of_loss(site, loss, sample, _feeds_itself(site), symptom.name)

    def _cancellation(self, symptom: _Symptom, suspects: Sequence[Suspect]) -> Finding | None:
        """The sum that magnifies the last suspect's rounding. Putting its cancelling cells right cures the error."""
        source, suffered = suspects[-1][0], dict.fromkeys(suspects, math.inf)
        if isinstance(source.op, pypto.CastOp):
            return None
        self._run(noted := Cancellations(self._survey, self._slack))
        unhealed = symptom.progress(self._replay(suffered))

        def cured(healed: Mapping[Site, Any]) -> Array:
            return unhealed - symptom.progress(self._replay(suffered, healed))

        sums = [site for site in noted.cells if site is not source]

        def cures(last: int) -> bool:
            return bool(cured({site: noted.cells[site] for site in sums[: last + 1]}).mean() > 0.7 * unhealed.mean())

        if not sums or not cures(len(sums) - 1):
            return None
        last = _first(len(sums), cures)
        site, earlier = sums[last], {site: noted.cells[site] for site in sums[:last]}
        if size_of(site.element) > size_of(source.element):
            # The sum is as wide as it should be, and the narrow step before it is what stands out.
            return None
        turns, before = list(noted.cells[site].items()), cured(earlier)
        turn = _first(len(turns), lambda n: bool((cured({**earlier, site: dict(turns[: n + 1])}) - before > 0.4).any()))
        return findings.of_cancellation(noted.worst[site][turns[turn][0]], source, symptom.name)


def _first(count: int, holds: Callable[[int], bool]) -> int:
    """Where `holds` turns true. It is taken to be so at the end."""
    return bisect_left(range(count - 1), True, key=holds)


def _feeds_itself(site: Site) -> bool:
    """Whether the op reads a buffer that its result is written to, as an accumulator does."""
    op = site.op
    read = {value.owner.buffer for value in op.operands if isinstance(value.owner, pypto.ViewOp)}
    writes = (use.operation for result in op.results for use in result.uses)
    return isinstance(op, pypto.WriteOp) or any(isinstance(w, pypto.AssembleOp) and w.buffer in read for w in writes)
