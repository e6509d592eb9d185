"""A compiled tile program, which takes its arrays as bytes in GM, under names or at addresses."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from pypto.assembly import Listing, translate
from pypto.assembly.hazards import SyncReview
from pypto.assembly.memory import Buffer, buffers_of, label, redirected
from pypto.assembly.model import Symbol
from pypto.dialects.elements import numpy_dtype
from pypto.driver.arguments import Array, inspect
from pypto.driver.binding import Binding
from pypto.driver.collector import collector_paused
from pypto.driver.diagnostics import verify, without_ir_dumps
from pypto.driver.engines import INTERPRETER, Engine
from pypto.driver.kernel import CompiledKernel
from pypto.driver.profile import Profile
from pypto.driver.signature import Parameter
from pypto.errors import ArgumentTypeError, ArgumentValueError, HazardError, OutOfBoundsError
from pypto.interpreter import Simulator
from pypto.target import Target

if TYPE_CHECKING:
    from pypto.backend.fast import FastEngine

_MOST_NAMES_LISTED = 20


class TileKernel(CompiledKernel):
    """Its parameters are the program's buffers, in the order of their first use. A fault leaves them as they were."""

    @collector_paused()
    def __init__(
        self, listing: Listing, target: Target | None = None, auto_sync: bool = True, engine: Engine = INTERPRETER
    ):
        module = translate(listing, target)
        verify(module)
        # The review holds the author to account for what they can see. Addresses and staging need sync either way.
        super().__init__(module, auto_sync=True, engine=engine)
        review = SyncReview(listing)
        self._hazard = None if auto_sync else review.first_hazard()
        if not auto_sync and self._hazard is None:
            review.warn_of_idle_sets()
        self.listing = review.repaired() if auto_sync else listing.with_statements(listing.statements)
        self._repairs = auto_sync
        self._buffers = buffers_of(listing)
        self._merged: dict[tuple[Any, ...], TileKernel] = {}

    def __call__(self, *arguments: Any, block_dim: int = 1) -> None:
        self.run_bound(self._by_symbol(arguments, block_dim))

    def run(self, *arguments: Any, block_dim: int = 1) -> tuple[Any, Profile]:
        self(*arguments, block_dim=block_dim)
        return None, self.profile(*arguments, block_dim=block_dim)

    def profile(self, *arguments: Any, block_dim: int = 1) -> Profile:
        return self.profile_bound(self._by_symbol(arguments, block_dim))

    def emit(self, language: str) -> str:
        self._raise_hazard()
        return super().emit(language)

    def uses_of(self, arrays: Mapping[Symbol, Any]) -> dict[Symbol, list[Buffer]]:
        """The buffers that lie in each array, which is bound to a name or to the address of its first byte."""
        addresses = sorted(key for key in arrays if not isinstance(key, str))
        uses: dict[Symbol, list[Buffer]] = {}
        unbound = []
        for buffer in self._buffers:
            key = buffer.symbol
            if not isinstance(key, str) and (below := bisect_right(addresses, key)):
                start = addresses[below - 1]
                key = start if key < start + inspect(arrays[start], label(start)).array.nbytes else key
            if key in arrays:
                uses.setdefault(key, []).append(buffer)
            else:
                unbound.append(key)
        if unbound:
            raise unbound_error(unbound, [buffer.symbol for buffer in self._buffers], arrays)
        return uses

    @collector_paused()
    def run_bound(self, arrays: Mapping[Symbol, Any]) -> None:
        """Run on arrays that are bound as for `uses_of`."""
        kernel, parts, binding = self._bind(arrays, keep_unchanged=False)
        written = (part for buffer, part in parts.items() if buffer.is_written)
        with restored_on_fault(written), without_ir_dumps():
            kernel._runner.run([parts[buffer] for buffer in kernel._buffers])
        binding.finish(())

    @collector_paused()
    def profile_bound(self, arrays: Mapping[Symbol, Any]) -> Profile:
        kernel, parts, _ = self._bind(arrays, keep_unchanged=True)
        return Profile.of(kernel._simulator.profile([parts[buffer] for buffer in kernel._buffers]))

    def _bind(
        self, arrays: Mapping[Symbol, Any], keep_unchanged: bool
    ) -> tuple[TileKernel, dict[Buffer, Array], Binding]:
        """The program for these arrays, and the part of them that each of its buffers is."""
        uses = self.uses_of(arrays)
        self._raise_hazard()
        parameters = [
            Parameter(label(key), self.parameters[0].values, any(buffer.is_written for buffer in buffers))
            for key, buffers in uses.items()
        ]
        binding = Binding(self.name, parameters, [arrays[key] for key in uses], keep_unchanged)
        dense = dict(zip(uses, binding.values, strict=True))
        parts = {buffer: _part(dense[key], key, buffer) for key, buffers in uses.items() for buffer in buffers}
        if not binding.aliases:
            return self, parts, binding
        merged, renamed = self._merge(uses, dense, [(alias.position, alias.original) for alias in binding.aliases])
        return *merged._bind(renamed, keep_unchanged)[:2], binding

    @cached_property
    def _simulator(self) -> Simulator:
        return Simulator(self._lowered)

    @cached_property
    def _runner(self) -> Simulator | FastEngine:
        return self._engine.fast_engine(self._lowered) if self._engine.name == "fast" else self._simulator

    def _merge(
        self, uses: Mapping[Symbol, list[Buffer]], arrays: Mapping[Symbol, Array], twins: Sequence[tuple[int, int]]
    ) -> tuple[TileKernel, dict[Symbol, Array]]:
        """The program as compiled with one name for each array that is bound twice, and the arrays by those names."""
        keys = list(uses)
        names = {keys[position]: label(keys[original]) for twin, original in twins for position in (twin, original)}
        if (signature := (*names.items(), *keys)) not in self._merged:
            moves = [(buffer, name, _origin(key)) for key, name in names.items() for buffer in uses[key]]
            self._merged[signature] = TileKernel(
                redirected(self.listing, moves), self.target, self._repairs, self._engine
            )
        return self._merged[signature], {names.get(key, key): array for key, array in arrays.items()}

    def _by_symbol(self, arguments: Sequence[Any], block_dim: int) -> dict[Symbol, Any]:
        symbols = [buffer.symbol for buffer in self._buffers]
        if len(arguments) != len(symbols):
            raise ArgumentTypeError(
                f"{self.name} takes {len(symbols)} arguments ({list_symbols(symbols)}), but got {len(arguments)}"
            )
        if block_dim != 1:
            raise ArgumentValueError(f"a tile program runs on one block, so block_dim cannot be {block_dim!r}")
        return dict(zip(symbols, arguments, strict=True))

    def _raise_hazard(self) -> None:
        if self._hazard is not None:
            raise HazardError(self._hazard.message, self._hazard.location)


def _origin(key: Symbol) -> int:
    return 0 if isinstance(key, str) else key


def _part(array: Array, key: Symbol, buffer: Buffer) -> Array:
    """The elements of `buffer`, within the dense array that is bound to `key`."""
    dtype, origin = numpy_dtype(buffer.element), _origin(key)
    is_bytes = array.dtype == np.uint8 or (array.dtype == bool and dtype.itemsize == 1 and not buffer.is_written)
    if array.dtype != dtype and not (buffer.is_untyped or is_bytes):
        op = buffer.accesses[0].op
        raise ArgumentTypeError(
            f"argument '{label(key)}' holds {array.dtype}, but {op.type} moves it as {dtype}; convert the array, "
            "or pass its bytes as uint8",
            op.location,
        )
    for access in buffer.accesses:
        if access.end - origin > array.nbytes:
            raise OutOfBoundsError(
                f"{access.op.type} {'writes' if access.writes else 'reads'} bytes "
                f"{access.start - origin}:{access.end - origin} of argument '{label(key)}', "
                f"which has {array.nbytes} bytes ({array.size} elements of {array.dtype})",
                access.op.location,
            )
    start = buffer.base - origin
    return array.reshape(-1).view(np.uint8)[start : start + buffer.size_bytes].view(dtype)


@contextmanager
def restored_on_fault(arrays: Iterable[Array]) -> Iterator[None]:
    saved = [(array, array.copy()) for array in arrays]
    try:
        yield
    except BaseException:
        for array, contents in saved:
            array[...] = contents
        raise


def list_symbols(symbols: Iterable[Symbol]) -> str:
    names = [f"'{symbol}'" if isinstance(symbol, str) else label(symbol) for symbol in symbols]
    rest = len(names) - _MOST_NAMES_LISTED
    return ", ".join(names[:_MOST_NAMES_LISTED]) + f" and {rest} more" * (rest > 0) or "nothing"


def unbound_error(unbound: Iterable[Symbol], used: Iterable[Symbol], bound: Iterable[Symbol]) -> ArgumentValueError:
    return ArgumentValueError(
        f"no array is bound to {list_symbols(unbound)}\n"
        f"The kernel uses {list_symbols(used)}; set_input and set_output have bound {list_symbols(bound)}."
    )
