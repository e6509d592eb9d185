"""The checks that verifiers are made of. Operands are passed by keyword, so that messages can name them."""

from __future__ import annotations

from collections.abc import Collection

from xdsl.dialects.arith import ConstantOp
from xdsl.dialects.builtin import IndexType, IntegerAttr, IntegerType
from xdsl.ir import Attribute, SSAValue
from xdsl.utils.exceptions import VerifyException

from pypto.dialects.elements import is_float
from pypto.dialects.pto.attributes import Space
from pypto.dialects.pto.dtypes import names
from pypto.dialects.pto.types import Extent, Valid, element_type, shape_text, tile_type


def constant_of(value: SSAValue | None) -> int | None:
    """The integer that `value` is, if a constant defines it."""
    op = None if value is None else value.owner
    if not isinstance(op, ConstantOp) or not isinstance(number := op.value, IntegerAttr):
        return None
    return int(number.value.data)


def differ(first: Extent, second: Extent) -> bool:
    """Whether two extents are both static, and unequal."""
    return first != second and first is not None and second is not None


def in_space(space: Space, **tiles: SSAValue | None) -> None:
    for name, tile in tiles.items():
        if tile is not None and (actual := tile_type(tile).space) is not space:
            raise VerifyException(f"{name} must be in {space}, not {actual}")


def row_major_vec(**tiles: SSAValue | None) -> None:
    in_space(Space.VEC, **tiles)
    for name, tile in tiles.items():
        if tile is not None and not tile_type(tile).is_row_major:
            raise VerifyException(f"{name} must be row-major and unboxed; pto.treshape views a column as a row")


def one_per_row(**tiles: SSAValue) -> None:
    """Each is an Rx1 column-major tile, or a row-major one."""
    in_space(Space.VEC, **tiles)
    for name, value in tiles.items():
        tile = tile_type(value)
        if not (tile.is_row_major or (tile.is_column_major and tile.cols == 1)):
            raise VerifyException(f"{name} must be row-major, or column-major with one column")


def same_dtype(**operands: SSAValue | None) -> None:
    (first_name, first), *others = ((name, element_type(value)) for name, value in operands.items() if value)
    for name, dtype in others:
        if dtype is not first and dtype != first:
            raise VerifyException(f"{first_name} holds {first} but {name} holds {dtype}; convert one with pto.tcvt")


def dtype_among(dtypes: Collection[Attribute], **operands: SSAValue | None) -> None:
    for name, value in operands.items():
        if value is not None and (dtype := element_type(value)) not in dtypes:
            raise VerifyException(f"{name} must hold {names(dtypes)}, not {dtype}")


def same_valid(**tiles: SSAValue) -> None:
    (first_name, first), *others = ((name, tile_type(value).valid) for name, value in tiles.items())
    for name, valid in others:
        if differ(first[0], valid[0]) or differ(first[1], valid[1]):
            raise VerifyException(
                f"valid regions differ: {first_name} has {shape_text(first)} and {name} has {shape_text(valid)}"
            )


def valid_is(expected: Valid, **tiles: SSAValue) -> None:
    """None in `expected` allows any extent."""
    for name, value in tiles.items():
        tile = tile_type(value)
        for needed, valid, size in zip(expected, tile.valid, tile.shape, strict=True):
            if differ(needed, valid) or (needed or 0) > size:
                raise VerifyException(
                    f"{name} must have the valid region {shape_text(expected)}, "
                    f"but is {shape_text(tile.shape)} with {shape_text(tile.valid)} valid"
                )


def covers(expected: Valid, **tiles: SSAValue) -> None:
    """Each has at least `expected` valid."""
    for name, value in tiles.items():
        tile = tile_type(value)
        for needed, valid, size in zip(expected, tile.valid, tile.shape, strict=True):
            if (needed or 0) > (size if valid is None else valid):
                raise VerifyException(
                    f"{name} needs at least {shape_text(expected)} valid, "
                    f"but is {shape_text(tile.shape)} with {shape_text(tile.valid)} valid"
                )


def same_shape(**tiles: SSAValue) -> None:
    (first_name, first), *others = ((name, tile_type(value).shape) for name, value in tiles.items())
    for name, shape in others:
        if shape != first:
            raise VerifyException(
                f"shapes differ: {first_name} is {shape_text(first)} and {name} is {shape_text(shape)}"
            )


def elementwise(**tiles: SSAValue) -> None:
    """The usual rule: row-major vec tiles with one element type and one valid region."""
    row_major_vec(**tiles)
    same_dtype(**tiles)
    same_valid(**tiles)


def scalar_for(tile: SSAValue, scalar: SSAValue) -> None:
    """The scalar is converted to the element type, so it may be of any type but a float for integers."""
    dtype = element_type(tile)
    if not (isinstance(scalar.type, IntegerType | IndexType) or (is_float(dtype) and is_float(scalar.type))):
        raise VerifyException(f"the scalar must suit elements of {dtype}, but is {scalar.type}")


def scratch_holds(tmp: SSAValue | None, size_bytes: int = 0) -> None:
    in_space(Space.VEC, tmp=tmp)
    if tmp is not None and (tile := tile_type(tmp)).size_bytes < size_bytes:
        raise VerifyException(f"tmp needs {size_bytes} bytes, but {tile.describe()} has {tile.size_bytes}")


def fits_inside(row: SSAValue, col: SSAValue, part: Valid, whole: SSAValue) -> None:
    """The region `part` at (row, col) lies in the static shape of `whole`, as far as can be told before running."""
    offsets = constant_of(row), constant_of(col)
    for offset, extent, size in zip(offsets, part, tile_type(whole).shape, strict=True):
        if (offset or 0) < 0 or (offset or 0) + (extent or 0) > size:
            at = ", ".join("?" if offset is None else str(offset) for offset in offsets)
            raise VerifyException(f"{shape_text(part)} at [{at}] does not fit in {tile_type(whole).describe()}")
