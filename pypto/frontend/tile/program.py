"""`Program`: collects tiles and ops in order, and compiles them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pypto.assembly import Listing, parse_assembly, print_assembly
from pypto.assembly.model import Op, Release
from pypto.assembly.tiles import Tile, is_name, parse_buffer, parse_dtype, parse_shape, show
from pypto.dialects.elements import numpy_dtype
from pypto.driver.engines import Engine
from pypto.driver.files import normalize
from pypto.driver.tile_kernel import TileKernel
from pypto.errors import ArgumentTypeError, CompileError
from pypto.frontend.diagnostics import user_location
from pypto.frontend.dtypes import ELEMENTS, DataType
from pypto.frontend.tile.calls import checks_calls
from pypto.frontend.tile.ops import as_user_op
from pypto.target import Target


@checks_calls
class Program:
    """A straight-line program for one block of the chip.

    With `auto_sync`, compiling adds the sync that is missing. Without it, a run reports what the program leaves open.
    """

    def __init__(self, target: Target | str | None = None):
        self._listing = Listing(user_location(), Target.get(target))
        self._tile_count = 0

    @classmethod
    def from_asm(cls, text: str, target: Target | str | None = None) -> Program:
        """The program that this assembly spells. `target` replaces the one that it names."""
        if not isinstance(text, str):
            raise ArgumentTypeError(f"expected the text of the assembly, not {type(text).__name__}")
        listing = parse_assembly(normalize(text))
        program = cls(listing.target if target is None else target)
        for statement in listing.statements:
            program._listing.append(as_user_op(statement) if isinstance(statement, Op) else statement)
        program._tile_count = len(program.get_tiles())
        return program

    @property
    def target(self) -> Target:
        return Target.get(self._listing.target)

    def new_tile(
        self, shape: Sequence[int] | int, dtype: object = "float32", name: str | None = None, buffer_type: str = "ub"
    ) -> Tile:
        """Declare a tile. It takes its bytes from here until its release, used or not."""
        location = user_location()
        if name is not None and not is_name(name):
            raise CompileError(f"a tile's name is text, not {show(name)}", location)
        tile = Tile(
            str(name or f"Tile{self._tile_count}"),
            parse_shape(shape, location),
            parse_dtype(_dtype_name(dtype), location),
            parse_buffer(buffer_type, location),
            location,
        )
        self._listing.append(tile)
        self._tile_count += 1
        return tile

    def release_tile(self, tile: Tile) -> None:
        """Let the tiles that are declared later have its bytes."""
        if not isinstance(tile, Tile):
            raise CompileError(f"release_tile takes a tile, not {show(tile)}", user_location())
        self._listing.append(Release(tile, user_location()))

    def add_op(self, op: Op) -> None:
        if not isinstance(op, Op):
            hint = "; call it to make the op" if callable(op) else ""
            raise CompileError(f"add_op takes a DmaOp, ComputeOp or SyncOp, not {show(op)}{hint}", user_location())
        self._listing.append(op)

    def get_ops(self) -> list[Op]:
        return list(self._listing.ops())

    def get_tiles(self) -> list[Tile]:
        """All that were declared, released or not."""
        return list(self._listing.tiles())

    def compile_to_kernel(self, auto_sync: bool = True, engine: str | None = None) -> TileKernel:
        return TileKernel(self._listing, auto_sync=auto_sync, engine=Engine.chosen(engine))

    def compile_to_asm(self, auto_sync: bool = True) -> str:
        """The assembly of the program, once it is known to compile."""
        return print_assembly(self.compile_to_kernel(auto_sync).listing)

    compile = compile_to_asm

    def __repr__(self) -> str:
        return f"<Program of {self._tile_count} tiles and {len(self.get_ops())} ops for {self.target.name}>"


def _dtype_name(dtype: object) -> object:
    """The name of a dtype of the tensor API, NumPy or torch. Anything else stays as it is."""
    if isinstance(dtype, DataType):
        return numpy_dtype(ELEMENTS[dtype]).name if dtype in ELEMENTS else dtype
    if isinstance(dtype, np.dtype):
        return dtype.name
    if isinstance(dtype, type) and issubclass(dtype, np.generic):
        return dtype.__name__
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else dtype
