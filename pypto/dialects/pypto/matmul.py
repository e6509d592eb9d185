"""The matrix product, with all that the cube core can do to it on the way out."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    DictionaryAttr,
    Float32Type,
    FloatAttr,
    TensorType,
    UnitAttr,
    bf16,
    f16,
    f32,
    i8,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    traits_def,
    var_operand_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import FP8, MX_BLOCK, f8e8m0, ui8, ui64
from pypto.dialects.pypto.base import (
    SameAs,
    TensorOp,
    element_type,
    rank_of,
    require,
    shape_of,
    verify_same_element,
    verify_shape,
)
from pypto.dialects.pypto.schedule import MatmulSchedule
from pypto.errors import PyptoError

SCHEDULE = "pypto.schedule"
"""On a matmul: the chosen fields of its `MatmulSchedule`."""
SPLIT_K = "pypto.split_k"
"""On a matmul: the user asked for split-K, and left the number of slices to the compiler."""

MATMUL_RESULTS: dict[Attribute, tuple[Attribute, ...]] = {
    f16: (f32, f16, bf16),
    bf16: (f32, f16, bf16),
    f32: (f32, f16, bf16),
    i8: (i32,),
    **dict.fromkeys(FP8, (f32, f16, bf16)),
}
"""For each operand type, the result types. The first is the accumulator's."""
SCALED_RESULTS: dict[Attribute, tuple[Attribute, ...]] = {f32: (i8, ui8), i32: (i8, ui8, f16)}
"""For each accumulator type, the result types if there is a scale."""
BIASES: dict[Attribute, tuple[Attribute, ...]] = {f32: (f32, f16, bf16), i32: (i32,)}
"""For each accumulator type, the types of bias."""


def store_scale(scale: float) -> float:
    """`scale` cut to the ten bits of mantissa that the store path multiplies by."""
    with np.errstate(over="ignore"):
        return float((np.float32(scale).view(np.int32) & np.int32(-(1 << 13))).view(np.float32))


class Epilogue(NamedTuple):
    """What is done to a product's sums, in this order, before they are rounded. The tensors are `[..., 1, N]`."""

    bias: SSAValue | None = None
    channel_scales: SSAValue | None = None
    """64-bit integers whose low halves are f32."""
    scale: float | None = None
    relu: bool = False

    @property
    def is_scaled(self) -> bool:
        return self.channel_scales is not None or self.scale is not None

    def with_rows(self, change: Callable[[SSAValue], SSAValue]) -> Epilogue:
        """With `change` applied to its tensors."""
        return self._replace(
            bias=self.bias and change(self.bias), channel_scales=self.channel_scales and change(self.channel_scales)
        )


NO_EPILOGUE = Epilogue()


@irdl_op_definition
class MatmulOp(TensorOp):
    """`[..., M, K]` by `[..., K, N]`, accumulated in f32 or i32, put through its `Epilogue`, and rounded once.

    Batch axes agree. FP8 factors may have `scales`, `[..., M, B]` and `[..., B, N]`, where B counts the blocks of
    `MX_BLOCK` in K. Sums are scaled in f32. Rounding is to nearest-even, and saturates if it is to an integer.
    """

    name = "pypto.matmul"

    lhs = operand_def(TensorType)
    rhs = operand_def(TensorType)
    scales = var_operand_def(TensorType)
    bias = opt_operand_def(TensorType)
    channel_scales = opt_operand_def(TensorType)
    scale = opt_prop_def(FloatAttr[Float32Type])
    relu = opt_prop_def(UnitAttr)

    traits = traits_def(Pure())
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$lhs `,` $rhs (`scales` `(` $scales^ `:` type($scales) `)`)? (`bias` `(` $bias^ `:` type($bias) `)`)?"
        " (`channel_scales` `(` $channel_scales^ `:` type($channel_scales) `)`)? (`scale` `(` $scale^ `)`)?"
        " (`relu` $relu^)? attr-dict `:` type($lhs) `,` type($rhs) `->` type($result)"
    )

    def __init__(
        self,
        lhs: SSAValue,
        rhs: SSAValue,
        element: Attribute,
        scales: Sequence[SSAValue] = (),
        epilogue: Epilogue = NO_EPILOGUE,
    ):
        super().__init__(
            operands=[lhs, rhs, scales, epilogue.bias, epilogue.channel_scales],
            result_types=[TensorType(element, [*shape_of(lhs)[:-1], shape_of(rhs)[-1]])],
            properties={
                "scale": None if epilogue.scale is None else FloatAttr(epilogue.scale, f32),
                "relu": UnitAttr() if epilogue.relu else None,
            },
        )

    @property
    def accumulator(self) -> Attribute:
        return MATMUL_RESULTS[element_type(self.lhs)][0]

    @property
    def epilogue(self) -> Epilogue:
        scale = None if self.scale is None else self.scale.value.data
        return Epilogue(self.bias, self.channel_scales, scale, self.relu is not None)

    @property
    def gives_plain_sums(self) -> bool:
        """Whether the result is the accumulator, with no epilogue and no rounding."""
        return element_type(self.result) == self.accumulator and self.epilogue == NO_EPILOGUE

    @property
    def schedule(self) -> MatmulSchedule:
        recorded = self.attributes.get(SCHEDULE)
        return MatmulSchedule.from_attribute(recorded) if isinstance(recorded, DictionaryAttr) else MatmulSchedule()

    @schedule.setter
    def schedule(self, schedule: MatmulSchedule) -> None:
        if schedule.chosen():
            self.attributes[SCHEDULE] = schedule.to_attribute()
        else:
            self.attributes.pop(SCHEDULE, None)

    def dynamic_extent(self, axis: int) -> SameAs:
        return SameAs(self.rhs if axis == rank_of(self.rhs) - 1 else self.lhs, axis)

    def verify_(self) -> None:
        require(rank_of(self.lhs) >= 2, "{} must have at least two axes", self.lhs.type)
        *batch, m, k = shape_of(self.lhs)
        verify_shape(self.rhs, [*batch, k, DYNAMIC_INDEX])
        verify_shape(self.result, [*batch, m, shape_of(self.rhs)[-1]])
        is_fp8 = element_type(self.lhs) in FP8 and element_type(self.rhs) in FP8
        if not is_fp8:
            verify_same_element(self.lhs, self.rhs)
        if self.scales:
            require(is_fp8, "only FP8 factors have scales")
            require([*map(element_type, self.scales)] == [f8e8m0] * 2, "each factor needs one scale of {}", f8e8m0)
            blocks = k if k == DYNAMIC_INDEX else -(-k // MX_BLOCK)
            verify_shape(self.scales[0], [*batch, m, blocks])
            verify_shape(self.scales[1], [*batch, blocks, shape_of(self.rhs)[-1]])
        operand, result = element_type(self.lhs), element_type(self.result)
        results = MATMUL_RESULTS.get(operand, ())
        if results and self.epilogue.is_scaled:
            require(result in SCALED_RESULTS[results[0]], "there is no scaled matmul from {} to {}", operand, result)
        else:
            require(result in results, "there is no matmul from {} to {}", operand, result)
        self._verify_epilogue()
        self._verify_schedule()

    def _verify_epilogue(self) -> None:
        bias, channel_scales, scale, _ = self.epilogue
        *batch, _, n = shape_of(self.result)
        for name, row, elements in (("bias", bias, BIASES[self.accumulator]), ("scales", channel_scales, (i64, ui64))):
            if row is not None:
                verify_shape(row, [*batch, 1, n])
                require(element_type(row) in elements, "the {} of this matmul cannot be {}", name, element_type(row))
        require(channel_scales is None or (scale is None and not self.scales), "channel_scales go with no other scale")
        require(scale is None or store_scale(scale) == scale, "the scale {} has over ten bits of mantissa", scale)

    def _verify_schedule(self) -> None:
        if (recorded := self.attributes.get(SCHEDULE)) is not None:
            if not isinstance(recorded, DictionaryAttr):
                raise VerifyException(f"{SCHEDULE} must be a dictionary, not {recorded}")
            try:
                MatmulSchedule.from_attribute(recorded)
            except PyptoError as error:
                raise VerifyException(error.message) from None
