"""Finds the pass options that make a difference to a kernel, so that none of the budget goes to the others."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import fields, replace
from typing import Any

from xdsl.dialects.builtin import ModuleOp

from pypto.driver.collector import collector_paused
from pypto.driver.parsing import new_context
from pypto.errors import PyptoError
from pypto.lowering.pipeline import PyptoPipelinePass


@collector_paused()
def effective_options(source: ModuleOp, names: Collection[str]) -> dict[str, list[Any]]:
    """For each of those options, the values with which its pass gives other code.

    A bool has two values to try. Another option has those that its field lists in `metadata["choices"]`.
    """
    found: dict[str, list[Any]] = {}
    module, context = source.clone(), new_context()
    for step in PyptoPipelinePass().passes(module) if names else ():
        others = [
            (field.name, value, module.clone())
            for field in fields(step)
            if field.name in names
            for value in field.metadata.get("choices", (True, False) if isinstance(field.default, bool) else ())
            if value != getattr(step, field.name)
        ]
        step.apply(context, module)
        for name, value, other in others:
            try:
                replace(step, **{name: value}).apply(context, other)
            except PyptoError:
                continue
            if not other.body.is_structurally_equivalent(module.body):
                found.setdefault(name, []).append(value)
    return found
