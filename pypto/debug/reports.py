"""A verdict as text and as JSON."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Iterator
from textwrap import indent
from typing import Any, NamedTuple

from pypto.debug.comparison import Comparison
from pypto.debug.verdict import Verdict

_JSON_VERSION = 1


class Section(NamedTuple):
    title: str
    passed: bool | None
    """None if the step was skipped."""
    summary: str
    details: str = ""


def sections(verdict: Verdict) -> Iterator[Section]:
    if verdict.fault is None:
        yield Section("checks", True, "no race, no unwritten data, nothing out of bounds")
    else:
        yield Section("checks", False, type(verdict.fault).__name__, str(verdict.fault))
    if verdict.comparisons:
        details = "\n".join(f"{name}: {comparison}" for name, comparison in verdict.comparisons.items())
        against = "the golden" if verdict.has_golden else "the kernel in float64"
        yield Section("comparison", all(verdict.comparisons.values()), f"against {against}", details)
    else:
        yield Section("comparison", None, "the checks failed" if verdict.fault else "no golden output")
    if verdict.finding is not None:
        yield Section("bisection", False, verdict.finding.cause, str(verdict.finding))
    elif verdict.is_bisected:
        yield Section("bisection", True, "no op to blame")
    else:
        yield Section("bisection", None, "the checks failed" if verdict.fault else "this is tile code")
    if verdict.passes is None:
        yield Section("passes", None, "the fault is there before any pass")
    elif verdict.passes:
        yield Section("passes", True, "none changes the result")
    else:
        yield Section("passes", False, str(verdict.passes.culprit), str(verdict.passes))


def status_word(section: Section) -> str:
    return {True: "ok", False: "FAILED", None: "skipped"}[section.passed]


def as_text(verdict: Verdict) -> str:
    lines = [f"{verdict.name}{verdict.arguments}"]
    for section in sections(verdict):
        lines.append(f"{section.title:<11} {status_word(section):<8} {section.summary}")
        lines += [indent(section.details, "    ")] * bool(section.details)
    return "\n".join([*lines, f"Conclusion: {verdict.conclusion}\n"])


def as_json(verdict: Verdict) -> str:
    fault, finding, passes = verdict.fault, verdict.finding, verdict.passes
    record = {
        "version": _JSON_VERSION,
        "kernel": verdict.name,
        "passed": verdict.at_fault is None,
        "at_fault": verdict.at_fault,
        "conclusion": verdict.conclusion,
        "fault": fault
        and {
            "kind": type(fault).__name__,
            "file": fault.location and fault.location.file,
            "line": fault.location and fault.location.line,
            "message": fault.message,
        },
        "reference": "golden" if verdict.has_golden else "float64",
        "comparisons": {name: _comparison(comparison) for name, comparison in verdict.comparisons.items()},
        "unwritten": verdict.unwritten,
        "finding": finding and dataclasses.asdict(finding),
        "passes": None
        if passes is None
        else {"culprit": passes.culprit, "detail": passes.detail, "steps": [s._asdict() for s in passes.steps]},
    }
    return json.dumps(_strictly_json(record), indent=2) + "\n"


def _comparison(comparison: Comparison) -> dict[str, Any]:
    record = {field.name: getattr(comparison, field.name) for field in dataclasses.fields(comparison) if field.repr}
    record["worst"] = [mismatch._asdict() for mismatch in comparison.worst]
    return record | {"pattern": comparison.pattern and comparison.pattern._asdict()}


def _strictly_json(value: Any) -> Any:
    """JSON has no NaN or infinity, so those go as strings."""
    if isinstance(value, dict):
        return {key: _strictly_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_strictly_json, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value
