"""Writes a lowered program for the vendor's toolchain."""

from __future__ import annotations

from xdsl.dialects.builtin import ModuleOp

from pypto.backend.cpp import emit_cpp
from pypto.backend.pto_text import emit_pto
from pypto.errors import ArgumentValueError

EMITTERS = {"pto": emit_pto, "cpp": emit_cpp}


def emit(module: ModuleOp, language: str) -> str:
    if not isinstance(language, str) or language not in EMITTERS:
        raise ArgumentValueError(f"cannot emit {language!r}; choose {' or '.join(map(repr, EMITTERS))}")
    return EMITTERS[language](module)
