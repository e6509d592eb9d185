"""Rewrites the table at the end of operators.md from the operators' definitions."""

import inspect
from pathlib import Path

from pypto import ops

PAGE = Path(__file__).with_name("operators.md")
HEADING = "## The operators\n"
SHARED = ("backend", "target")


def row(operator):
    own = [p.replace(annotation=p.empty) for p in inspect.signature(operator).parameters.values()]
    signature = inspect.Signature([parameter for parameter in own if parameter.name not in SHARED])
    summary = operator.__doc__.partition("\n\n")[0].replace("\n", " ").replace("|", "\\|")
    return f"| `{operator.__name__}{signature}` | {summary} |\n"


def page():
    table = "| Operator | Computes |\n|---|---|\n" + "".join(row(ops.OPERATORS[name]) for name in sorted(ops.OPERATORS))
    return PAGE.read_text(encoding="utf-8").partition(HEADING)[0] + HEADING + "\n" + table


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
