"""The chips that we compile for and model, as data."""

from __future__ import annotations

import dataclasses
import os
from dataclasses import dataclass
from typing import Any

from pypto.errors import ArgumentTypeError, ArgumentValueError

KIB = 1024
MIB = 1024 * KIB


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
    l2_bytes: int = 192 * MIB
    """Shared by all cores."""

    # The cycle model. "Spec" is the vendor's configuration, and G1 to F1 are published times: docs/cycle-model.md.

    clock_mhz: float = 1850.0
    """Spec."""
    launch_us: float = 5.9
    """That of pto-isa's attention model. It suits the shortest rows of G1, G3 and F1."""
    issue_cycles: float = 1.0
    """For the scalar unit to do one op of arithmetic, or to issue one instruction or flag. pto-isa's guess."""
    cross_core_cycles: float = 250.0
    """From a signal until another core sees it. A guess: pto-isa has 1000 for a tile's hand-overs."""

    gm_rate: float | None = 830.0
    """Between L2 and the memory behind it, for the whole chip; None lifts the limit. Fitted to G3; spec is 768."""
    l2_rate: float | None = 2640.0
    """Of loads, for the whole chip; None lifts the limit. Spec: 110 for each of 24 cores."""
    l2_write_rate: float | None = 700.0
    """The chip's rate of stores at which each takes twice as long; None lifts the contention. Fitted to F1."""
    write_buffer_bytes: int = 4 * MIB
    """How far writing back from L2 may fall behind. A guess: G1 stores 3 MiB at once without a stall."""
    gm_latency_cycles: float = 264.0
    """From the end of a transfer's turn on its pipe until it is complete. pto-isa's reference times for loads."""
    gm_to_mat_rate: float = 110.0
    gm_to_vec_rate: float = 110.0
    """Both of aligned rows that hit L2. Spec."""
    miss_rate: float = 80.0
    """Of a long run of bytes that miss L2. Fitted to the rows of G3 in NZ order."""
    row_miss_rate: float = 44.0
    """Of the first 512 bytes of each such run. CATLASS's fit for rows of that length."""
    acc_to_gm_rate: float = 86.0
    vec_to_gm_rate: float = 64.0
    """Both spec."""

    cube_startup_cycles: float = 12.0
    """Of each product. From the cube's busy share in G1."""
    mat_to_l0_rate: float = 128.0
    l0_startup_cycles: float = 13.0
    """With `mat_to_l0_rate`, from the busy share of MTE1 in G1."""
    acc_to_mat_rate: float = 74.0
    """pto-isa's default."""
    narrow_rate: float = 19.0
    """Of fills of L1, and of moves from it to GM, bias and scaling. pto-isa's default."""
    cross_core_rate: float = 128.0
    """Between the memories of a cube and a vector core, on A5. Spec."""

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
            if value > (most := 4096 if field.name.endswith(("_cores", "_ids")) else 2**62):
                raise ArgumentValueError(f"the target's {field.name} exceeds the limit of {most:,}")

    def capacity(self, space: str) -> int:
        """Usable bytes of an on-chip memory, named as in `loc=`."""
        return int(getattr(self, f"{space}_bytes"))

    def cube_passes(self, element_bytes: int) -> int:
        """Cycles for 16 x 16 outputs and 32 bytes of depth."""
        return 1 if element_bytes < 4 else 8 if self.arch == "a5" else 2

    def peak_macs(self, element_bytes: int) -> float:
        """Multiply-adds a cycle, on all cube cores."""
        return self.cube_cores * 16 * 16 * (32 / element_bytes) / self.cube_passes(element_bytes)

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


_A5 = Target(
    name="a5",
    arch="a5",
    cube_cores=28,
    vector_cores=56,
    vec_bytes=248 * KIB,
    acc_bytes=256 * KIB,
    bias_bytes=4 * KIB,
    scaling_bytes=4 * KIB,
    l2_bytes=128 * MIB,
    clock_mhz=1650.0,
    # G5's short kernels leave no room for a longer launch, nor for stores that slow each other.
    launch_us=2.0,
    l2_write_rate=None,
    gm_rate=28 * 31.0,
    l2_rate=28 * 100.0,
    gm_to_vec_rate=100.0,
    gm_to_mat_rate=100.0,
    mat_to_l0_rate=256.0,
)
_LARGE_A5 = _A5.replace(cube_cores=32, vector_cores=64, l2_rate=32 * 100.0)
_SMALL_A2 = Target(cube_cores=20, vector_cores=40, l2_rate=20 * 110.0)

PRESETS = {
    target.name: target
    for target in (
        Target(),
        _A5,
        Target(
            name="ascend910",
            vec_bytes=1024 * KIB,
            mat_bytes=1024 * KIB,
            left_bytes=128 * KIB,
            right_bytes=128 * KIB,
        ),
        Target(name="910b1"),
        Target(name="910b2", clock_mhz=1800.0),
        _SMALL_A2.replace(name="910b3", clock_mhz=1800.0),
        _SMALL_A2.replace(name="910b4", clock_mhz=1500.0, gm_rate=500.0),
        Target(name="910c4"),
        _LARGE_A5.replace(name="950pr", gm_rate=32 * 31.0),
        _LARGE_A5.replace(name="950dt", gm_rate=32 * 70.0),
    )
}
