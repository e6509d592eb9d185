"""The processor that code is generated for, and LLVM. Nothing else imports llvmlite."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterable
from functools import cache
from typing import Any, NamedTuple

from pypto.backend.fast.native import object_cache
from pypto.backend.fast.native.ir import ENTRY

_OLDEST_LLVM = 20
_AVX2 = frozenset(("avx", "avx2", "fma", "f16c", "sse4.1", "bmi", "bmi2"))
_AVX512 = _AVX2 | {"avx512f", "avx512bw", "avx512dq", "avx512vl"}
_lock = threading.RLock()


class Machine(NamedTuple):
    """Code uses the listed features and no others. With them, LLVM calls no runtime routine, which the JIT lacks."""

    triple: str
    features: frozenset[str]
    tuning: str = ""
    """The processor that code is scheduled for."""

    @staticmethod
    def of(triple: str, available: Iterable[str], tuning: str = "") -> Machine | None:
        """None if there is no native code for such a processor."""
        has = frozenset(available)
        if triple.startswith(("aarch64", "arm64")):
            return Machine(triple, frozenset(("neon", "fp-armv8")) | has & {"dotprod"}, tuning)
        if not triple.startswith("x86_64") or not has >= _AVX2:
            return None
        if has >= _AVX512:
            return Machine(triple, _AVX512 | has & {"avx512vnni", "avx512vbmi"}, tuning)
        return Machine(triple, _AVX2 | has & {"avxvnni"}, tuning)

    @property
    def is_arm(self) -> bool:
        return "neon" in self.features

    @property
    def has_masks(self) -> bool:
        """Whether a load or a store of only some lanes is cheap."""
        return "avx512f" in self.features

    def assembly(self, text: str, optimizes: bool) -> str:
        with _lock:
            return _target_machine(self, optimizes).emit_assembly(self._parsed(text))

    def load(self, text: str, optimizes: bool) -> MachineCode:
        """Compile a function for this process, or find it compiled on disk."""
        llvm = _llvm()
        key = repr((llvm.llvm_version_info, self.triple, sorted(self.features), self.tuning, optimizes, text))
        with _lock:
            if (contents := object_cache.find(key)) is None:
                contents = _target_machine(self, optimizes).emit_object(self._parsed(text))
                object_cache.keep(key, contents)
            # An engine of its own lets the code be freed with its last user.
            engine = llvm.create_mcjit_compiler(empty := self._parsed(""), _target_machine.__wrapped__(self, False))
            engine.remove_module(empty)
            engine.add_object_file(llvm.ObjectFileRef.from_data(contents))
            engine.finalize_object()
            return MachineCode(engine.get_function_address(ENTRY), engine)

    def _parsed(self, text: str) -> Any:
        llvm, layout = _llvm(), _target_machine(self, False).target_data
        if self.tuning:
            text = text.replace("nounwind", f'nounwind "tune-cpu"="{self.tuning}"')
        module = llvm.parse_assembly(f'target datalayout = "{layout}"\n{text}')
        # LLVM ends the process on code that is not valid.
        module.verify()
        return module


class MachineCode(NamedTuple):
    address: int
    owner: object


def _llvm() -> Any:
    import llvmlite.binding

    return llvmlite.binding


@cache
def _target_machine(machine: Machine, optimizes: bool) -> Any:
    llvm = _llvm()
    if machine.triple != llvm.get_process_triple():
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
    features = ",".join(f"+{feature}" for feature in sorted(machine.features))
    target = llvm.Target.from_triple(machine.triple)
    return target.create_target_machine(features=features, opt=int(optimizes), jit=True)


def host_machine() -> Machine | None:
    """None without llvmlite or the features. `PYPTO_NATIVE=0` asks for that, and `-avx512f,...` hides features."""
    return _host_machine(os.environ.get("PYPTO_NATIVE", "").strip())


@cache
def _host_machine(setting: str) -> Machine | None:
    if setting.lower() in ("0", "off", "false", "no") or sys.byteorder != "little":
        return None
    try:
        llvm = _llvm()
        if llvm.llvm_version_info[0] < _OLDEST_LLVM:
            return None
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        llvm.check_jit_execution()
    except (ImportError, OSError, RuntimeError):
        return None
    try:
        features = {name for name, is_present in llvm.get_host_cpu_features().items() if is_present}
    except RuntimeError:
        features = set()
    hidden = {word.strip().removeprefix("-") for word in setting.split(",")}
    return Machine.of(llvm.get_process_triple(), features - hidden, llvm.get_host_cpu_name())


def _renew_lock() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew_lock)
