"""The chips that we compile for and model, as data."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from pypto.errors import ArgumentTypeError, ArgumentValueError

KIB = 1024


@dataclass(frozen=True)
class Target:
    """Capacities, cores and rates of one chip. Rates are bytes per cycle and core unless noted."""

    name: str = "a2a3"
    arch: str = "a2a3"
    """The instruction set, "a2a3" or "a5": it decides data paths, dtypes and layouts."""

    cube_cores: int = 24
    vector_cores: int = 48
    event_ids: int = 8
    """Flags for each ordered pair of pipes."""

    vec_bytes: int = 184 * KIB
    """UB is 192 KiB, but the instruction library keeps hidden scratch in the top 8."""
    mat_bytes: int = 512 * KIB
    left_bytes: int = 64 * KIB
    right_bytes: int = 64 * KIB
    acc_bytes: int = 128 * KIB
    bias_bytes: int = 1 * KIB
    scaling_bytes: int = 2 * KIB

    clock_mhz: float = 1850.0
    launch_us: float = 8.0
    gm_rate: float | None = 800.0
    """Distinct GM bytes per cycle for the whole chip; None lifts the limit."""
    gm_to_vec_rate: float = 85.0
    gm_to_mat_rate: float = 85.0
    vec_to_gm_rate: float = 64.0
    acc_to_gm_rate: float = 72.0
    mat_to_l0_rate: float = 128.0

    def __post_init__(self) -> None:
        if self.arch not in ("a2a3", "a5"):
            raise ArgumentValueError(f"a target's arch is 'a2a3' or 'a5', not {self.arch!r}")
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if field.type == "str" or (value is None and "None" in str(field.type)):
                continue
            if not isinstance(value, int if field.type == "int" else int | float):
                raise ArgumentTypeError(f"the target's {field.name} must be {field.type}, not {value!r}")
            if not (value > 0 or (value == 0 and field.name.endswith(("_us", "_cycles")))):
                raise ArgumentValueError(f"the target's {field.name} must be positive, not {value!r}")

    def capacity(self, space: str) -> int:
        """Usable bytes of an on-chip memory, named as in `loc=`."""
        return int(getattr(self, f"{space}_bytes"))

    def replace(self, **changes: Any) -> Target:
        known = [field.name for field in dataclasses.fields(self)]
        if unknown := sorted(set(changes) - set(known)):
            raise ArgumentTypeError(f"a target has no field {unknown[0]!r}; its fields are {', '.join(known)}")
        return dataclasses.replace(self, **changes)

    @staticmethod
    def get(target: Target | str | None = None) -> Target:
        """The preset of that name. None gives the one that `PYPTO_TARGET` names, or else `a2a3`."""
        if isinstance(target, Target):
            return target
        name = (os.environ.get("PYPTO_TARGET") or "a2a3") if target is None else target
        if not isinstance(name, str) or name not in PRESETS:
            raise ArgumentValueError(f"unknown target {name!r}; choose {', '.join(PRESETS)} or pass a Target")
        return PRESETS[name]


PRESETS = {
    target.name: target
    for target in (
        Target(),
        Target(
            name="a5",
            arch="a5",
            cube_cores=28,
            vector_cores=56,
            vec_bytes=248 * KIB,
            acc_bytes=256 * KIB,
            bias_bytes=4 * KIB,
            scaling_bytes=4 * KIB,
            clock_mhz=1650.0,
            gm_rate=868.0,
            gm_to_vec_rate=100.0,
            gm_to_mat_rate=100.0,
            mat_to_l0_rate=256.0,
        ),
        Target(
            name="ascend910",
            vec_bytes=1024 * KIB,
            mat_bytes=1024 * KIB,
            left_bytes=128 * KIB,
            right_bytes=128 * KIB,
        ),
    )
}
