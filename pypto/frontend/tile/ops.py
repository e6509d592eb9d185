"""The ops that a `Program` is made of. Each is located at the line that makes it."""

from __future__ import annotations

from typing import Any, Self

from pypto.assembly.model import Op
from pypto.assembly.opcodes import NUMBER, Family
from pypto.assembly.tiles import Tile, is_integer
from pypto.frontend.diagnostics import unknown_name, user_location
from pypto.frontend.tile.calls import checks_calls


class _Suggesting(type):
    def __getattr__(cls, name: str) -> Any:
        raise unknown_name(cls.__name__, name, vars(cls))


class _UserOp(Op, metaclass=_Suggesting):
    __slots__ = ()

    @classmethod
    def _make(cls, mnemonic: str, **params: Any) -> Self:
        return cls(mnemonic, params, user_location())


@checks_calls
class DmaOp(_UserOp):
    """Transfers of a tile's leading `size` bytes, by default all. `offset` counts bytes into global memory."""

    __slots__ = ()

    @classmethod
    def load(
        cls,
        dst: Tile,
        src: str | int | None = None,
        size: int | None = None,
        offset: int | None = None,
        src_addr: int | None = None,
    ) -> DmaOp:
        """From the buffer named `src`, or from the address `src_addr`."""
        return cls._make("DMA_LOAD", dst=dst, **_place("src", src, src_addr), offset=offset, size=_size(size, dst))

    @classmethod
    def store(
        cls,
        dst: str | int | None = None,
        src: Tile | None = None,
        size: int | None = None,
        offset: int | None = None,
        dst_addr: int | None = None,
    ) -> DmaOp:
        """To the buffer named `dst`, or to the address `dst_addr`."""
        return cls._make("DMA_STORE", **_place("dst", dst, dst_addr), src=src, offset=offset, size=_size(size, src))

    @classmethod
    def copy(cls, dst: Tile, src: Tile, size: int | None = None) -> DmaOp:
        """Between tiles of one dtype, in any buffers."""
        return cls._make("DMA_COPY", dst=dst, src=src, size=size)


def _place(side: str, name: object, address: object) -> dict[str, Any]:
    if is_integer(name) and address is None:
        name, address = None, name
    return {side: name, f"{side}_addr": address}


def _size(size: int | None, tile: object) -> int | None:
    return tile.size_bytes if size is None and isinstance(tile, Tile) else size


@checks_calls
class SyncOp(_UserOp):
    """Orders ops on different pipes. Those on one pipe run in order."""

    __slots__ = ()

    @classmethod
    def set_event(cls, event_id: int) -> SyncOp:
        """Fires when every earlier op has finished."""
        return cls._make("SET_EVENT", event_id=event_id)

    @classmethod
    def wait_event(cls, event_id: int) -> SyncOp:
        """Holds every later op until the event fires, and consumes it."""
        return cls._make("WAIT_EVENT", event_id=event_id)

    @classmethod
    def barrier(cls) -> SyncOp:
        """Every earlier op finishes before any later one starts."""
        return cls._make("BARRIER")

    @classmethod
    def stream_sync(cls, stream_id: int = 0) -> SyncOp:
        """A program is one stream, so this is a barrier."""
        return cls._make("STREAM_SYNC", stream_id=stream_id)


def _unary(mnemonic: str) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src: Tile) -> ComputeOp:
        return ComputeOp._make(mnemonic, dst=dst, src=src)

    return staticmethod(make)


def _with_scalar(mnemonic: str) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src: Tile, scalar: float) -> ComputeOp:
        return ComputeOp._make(mnemonic, dst=dst, src=src, scalar=scalar)

    return staticmethod(make)


def _binary(mnemonic: str, with_scalar: str | None = None) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src1: Tile, src2: Tile | float) -> ComputeOp:
        return _two_sources(mnemonic, with_scalar or f"{mnemonic}S", src1, src2, dst=dst)

    return staticmethod(make)


def _two_tiles(mnemonic: str) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src1: Tile, src2: Tile) -> ComputeOp:
        return ComputeOp._make(mnemonic, dst=dst, src1=src1, src2=src2)

    return staticmethod(make)


def _ternary(mnemonic: str, with_scalar: str) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src1: Tile, src2: Tile | float, src3: Tile) -> ComputeOp:
        return _two_sources(mnemonic, with_scalar, src1, src2, dst=dst, src3=src3)

    return staticmethod(make)


def _reduction(mnemonic: str) -> staticmethod[..., ComputeOp]:
    def make(dst: Tile, src: Tile, axis: int | None = None) -> ComputeOp:
        return ComputeOp._make(mnemonic, dst=dst, src=src, axis=axis)

    return staticmethod(make)


def _two_sources(mnemonic: str, with_scalar: str, src1: object, src2: object, **params: Any) -> ComputeOp:
    if isinstance(src1, Tile) and NUMBER.convert(src2) is not None:
        return ComputeOp._make(with_scalar, src=src1, scalar=src2, **params)
    return ComputeOp._make(mnemonic, src1=src1, src2=src2, **params)


@checks_calls
class ComputeOp(_UserOp):
    """Work for the vector unit or the cube. A `src2` may be a number, or a tile to broadcast along dst's axes."""

    __slots__ = ()

    add = _binary("VADD")
    sub = _binary("VSUB")
    mul = _binary("VMUL")
    max = maximum = _binary("VMAX")
    min = minimum = _binary("VMIN")
    rem = _binary("VREM")
    fmod = _binary("VFMOD")
    prelu = _binary("VPRELU", "VLRELU")
    bitwise_and = _binary("VAND")
    bitwise_or = _binary("VOR")
    bitwise_xor = _binary("VXOR")
    shift_left = _binary("VSHL")
    shift_right = _binary("VSHR")

    addc = _ternary("VADDC", "VADDSC")
    subc = _ternary("VSUBC", "VSUBSC")
    expdif = _two_tiles("VEXPDIF")
    part_add = _two_tiles("VPART_ADD")
    part_mul = _two_tiles("VPART_MUL")
    part_max = _two_tiles("VPART_MAX")
    part_min = _two_tiles("VPART_MIN")

    adds = _with_scalar("VADDS")
    subs = _with_scalar("VSUBS")
    muls = _with_scalar("VMULS")
    divs = _with_scalar("VDIVS")
    maxs = _with_scalar("VMAXS")
    mins = _with_scalar("VMINS")
    leaky_relu = _with_scalar("VLRELU")
    axpy = _with_scalar("VAXPY")

    relu = _unary("VRELU")
    exp = _unary("VEXP")
    log = _unary("VLOG")
    sqrt = _unary("VSQRT")
    rsqrt = _unary("VRSQRT")
    recip = reciprocal = _unary("VRECIP")
    abs = _unary("VABS")
    neg = _unary("VNEG")
    bitwise_not = _unary("VNOT")
    broadcast = _unary("VBROADCAST")
    transpose = _unary("VTRANSPOSE")

    reduce_sum = _reduction("VREDUCE_SUM")
    reduce_prod = _reduction("VREDUCE_PROD")
    reduce_max = _reduction("VREDUCE_MAX")
    reduce_min = _reduction("VREDUCE_MIN")
    argmax = _reduction("VARGMAX")
    argmin = _reduction("VARGMIN")

    @classmethod
    def div(cls, dst: Tile, src1: Tile | float, src2: Tile | float) -> ComputeOp:
        if NUMBER.convert(src1) is not None:
            return cls._make("VRDIVS", dst=dst, scalar=src1, src=src2)
        return _two_sources("VDIV", "VDIVS", src1, src2, dst=dst)

    @classmethod
    def matmul(cls, dst: Tile, src1: Tile, src2: Tile, accumulate: bool = False) -> ComputeOp:
        """`src1 @ src2`, added to dst if `accumulate`."""
        return cls._make("MATMUL", dst=dst, src1=src1, src2=src2, accumulate=accumulate or None)

    @classmethod
    def fill(cls, dst: Tile, scalar: float) -> ComputeOp:
        return cls._make("VFILL", dst=dst, scalar=scalar)

    @classmethod
    def cast(cls, dst: Tile, src: Tile, rounding: str | None = None, saturate: bool = False) -> ComputeOp:
        """By default a float is truncated to an integer, and all else rounds to nearest even."""
        return cls._make("VCAST", dst=dst, src=src, rounding=rounding, saturate=saturate or None)

    @classmethod
    def compare(cls, dst: Tile, src1: Tile, src2: Tile | float, mode: str) -> ComputeOp:
        """A uint8 mask with one bit for each element, the lowest bit first."""
        return _two_sources("VCMP", "VCMPS", src1, src2, dst=dst, mode=mode)

    @classmethod
    def select(cls, dst: Tile, mask: Tile, src1: Tile, src2: Tile | float) -> ComputeOp:
        """src1 where the mask's bit is set, else src2."""
        return _two_sources("VSEL", "VSELS", src1, src2, dst=dst, mask=mask)

    @classmethod
    def concat(cls, dst: Tile, src1: Tile, src2: Tile) -> ComputeOp:
        """Joins along the last axis."""
        return cls._make("VCONCAT", dst=dst, src1=src1, src2=src2)

    @classmethod
    def gather(cls, dst: Tile, src: Tile, indices: Tile) -> ComputeOp:
        """`dst = src.flat[indices]`"""
        return cls._make("VGATHER", dst=dst, src=src, indices=indices)

    @classmethod
    def gather_columns(cls, dst: Tile, src: Tile, pattern: str) -> ComputeOp:
        """Of each four columns, those with a 1 in a pattern such as "P0101", whose last digit is the first column."""
        return cls._make("VGATHER_COLUMNS", dst=dst, src=src, pattern=pattern)

    @classmethod
    def gather_blocks(cls, dst: Tile, src: Tile, offsets: Tile) -> ComputeOp:
        """Each 32 bytes of dst are those that start at one of the byte offsets into src."""
        return cls._make("VGATHER_BLOCKS", dst=dst, src=src, offsets=offsets)

    @classmethod
    def pad(cls, dst: Tile, src: Tile, value: str = "zero") -> ComputeOp:
        """src in the top left corner, and around it zero, or the dtype's "max" or "min"."""
        return cls._make("VPAD", dst=dst, src=src, value=value)

    @classmethod
    def scatter(cls, dst: Tile, src: Tile, indices: Tile) -> ComputeOp:
        """`dst.flat[indices] = src`"""
        return cls._make("VSCATTER", dst=dst, src=src, indices=indices)

    @classmethod
    def iota(cls, dst: Tile, start: int = 0, descending: bool = False) -> ComputeOp:
        return cls._make("VIOTA", dst=dst, start=start, descending=descending or None)

    @classmethod
    def tri(cls, dst: Tile, diagonal: int = 0, upper: bool = False) -> ComputeOp:
        """Ones on the diagonal and below it, or above it if `upper`; zeros elsewhere."""
        return cls._make("VTRI", dst=dst, diagonal=diagonal, upper=upper or None)

    @classmethod
    def sort32(cls, dst: Tile, src: Tile, indices: Tile) -> ComputeOp:
        """Sorts each run of 32 values of a row, largest first, into (value, index) pairs of 8 bytes."""
        return cls._make("VSORT32", dst=dst, src=src, indices=indices)

    @classmethod
    def merge_sorted(cls, dst: Tile, src: Tile, block_len: int) -> ComputeOp:
        """Merges each four neighbouring runs of sorted pairs, of `block_len` elements each."""
        return cls._make("VMERGE", dst=dst, src=src, block_len=block_len)

    @classmethod
    def quantize(cls, dst: Tile, src: Tile, scale: Tile, zero_point: Tile | None = None) -> ComputeOp:
        """`round(src * scale + zero_point)` by rows, saturated to int8, or with a zero point to uint8."""
        return cls._make("VQUANT", dst=dst, src=src, scale=scale, zero_point=zero_point)

    @classmethod
    def dequantize(cls, dst: Tile, src: Tile, scale: Tile, zero_point: Tile) -> ComputeOp:
        """`(src - zero_point) * scale` by rows."""
        return cls._make("VDEQUANT", dst=dst, src=src, scale=scale, zero_point=zero_point)


def as_user_op(op: Op) -> Op:
    """An op that was read from assembly, as the class that would have made it."""
    classes = {Family.LOAD: DmaOp, Family.STORE: DmaOp, Family.COPY: DmaOp, Family.SYNC: SyncOp}
    return classes.get(op.opcode.family, ComputeOp)(op.type, op.params, op.location)
