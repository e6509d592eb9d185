"""`Runtime`: binds arrays to a kernel's names and addresses, and runs it on the simulator."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import pairwise
from typing import Any

import numpy as np

from pypto.assembly.memory import label
from pypto.assembly.model import Symbol
from pypto.assembly.opcodes import ADDRESS, NAME
from pypto.assembly.tiles import is_integer, show
from pypto.driver import CompiledKernel
from pypto.driver.arguments import Array, inspect
from pypto.driver.profile import Profile
from pypto.driver.tile_kernel import TileKernel, list_symbols, restored_on_fault, unbound_error
from pypto.errors import ArgumentTypeError, ArgumentValueError, PyptoError
from pypto.frontend.diagnostics import user_location
from pypto.frontend.tile.calls import checks_calls


@checks_calls
class Runtime:
    """Every device is the simulator. Arrays are bound by reference: each run reads and writes them as they then are."""

    def __init__(self, device_id: int = 0):
        if not is_integer(device_id) or device_id < 0:
            raise ArgumentValueError(f"a device_id is an integer from 0 up, not {show(device_id)}", user_location())
        self.device_id = device_id
        self._kernel: CompiledKernel | None = None
        self._inputs: dict[Symbol, Any] = {}
        self._outputs: dict[Symbol, Any] = {}
        self._unchecked: dict[Symbol, None] = {}
        """What was bound since the last run. Older bindings may be meant for an earlier kernel."""

    def load_kernel(self, kernel: CompiledKernel) -> None:
        if not isinstance(kernel, CompiledKernel):
            raise ArgumentTypeError(
                f"load_kernel takes what compile_to_kernel() or pypto.load() gives, not {type(kernel).__name__}",
                user_location(),
            )
        self._kernel = kernel

    def set_input(self, name: Symbol, data: Any) -> None:
        """Bind what the kernel reads under a name, or from an address on."""
        self._bind(self._inputs, name, data)

    def set_output(self, name: Symbol, data: Any) -> None:
        """Bind what the kernel writes. If the name has an input too, the kernel starts from a copy of that."""
        self._bind(self._outputs, name, data)

    def run(self, block_dim: int = 1) -> None:
        """A fault leaves the outputs as they were."""
        with _located():
            self._launch(block_dim, keep_unchanged=False)

    def profile(self, block_dim: int = 1) -> Profile:
        """The model's estimate of a run, which changes no array."""
        with _located():
            profile = self._launch(block_dim, keep_unchanged=True)
        assert profile is not None
        return profile

    def _bind(self, bindings: dict[Symbol, Any], name: object, data: Any) -> None:
        key = ADDRESS.convert(name) if is_integer(name) else NAME.convert(name)
        if key is None:
            raise ArgumentTypeError(f"expected a name or an address from 0 up, not {show(name)}", user_location())
        bindings[key], self._unchecked[key] = data, None

    def _launch(self, block_dim: int, keep_unchanged: bool) -> Profile | None:
        if (kernel := self._kernel) is None:
            raise ArgumentValueError("there is no kernel to run; call load_kernel first")
        values = self._inputs | self._outputs
        writes = self._check_bindings(kernel, values)
        values = {
            key: values[key] if written else self._inputs.get(key, values[key]) for key, written in writes.items()
        }
        outputs = {key: _array(values, key) for key, written in writes.items() if written}
        copied = {key: self._starting_copy(key) for key in outputs if key in self._inputs}
        values |= {key: copy for key, copy in copied.items() if copy is not None}
        if isinstance(kernel, TileKernel) and block_dim == 1:
            if keep_unchanged:
                return kernel.profile_bound(values)
            kernel.run_bound(values)
        elif keep_unchanged:
            return kernel.profile(*values.values(), block_dim=block_dim)
        else:
            with restored_on_fault(array for array in outputs.values() if array.flags.writeable):
                kernel(*values.values(), block_dim=block_dim)
        for key, copy in copied.items():
            if copy is not None:
                outputs[key][...] = copy
        return None

    def _check_bindings(self, kernel: CompiledKernel, values: Mapping[Symbol, Any]) -> dict[Symbol, bool]:
        """The bindings that the kernel uses, in its order, and whether it writes each."""
        if isinstance(kernel, TileKernel):
            writes = {key: any(b.is_written for b in buffers) for key, buffers in kernel.uses_of(values).items()}
        else:
            writes = {parameter.name: parameter.is_written for parameter in kernel.parameters}
            if unbound := [key for key in writes if key not in values]:
                raise unbound_error(unbound, writes, values)
        if unknown := [key for key in self._unchecked if key not in writes]:
            for key in unknown:
                del self._unchecked[key]
            raise ArgumentValueError(f"the kernel does not use {list_symbols(unknown)}; it uses {list_symbols(writes)}")
        if inputs := [key for key, written in writes.items() if written and key not in self._outputs]:
            raise ArgumentValueError(f"the kernel writes {list_symbols(inputs)}; bind that with set_output")
        for low, high in pairwise(sorted(key for key in writes if not isinstance(key, str))):
            if low + (size := _array(values, low).nbytes) > high:
                raise ArgumentValueError(f"the {size} bytes at {label(low)} run into the array at {label(high)}")
        self._unchecked.clear()
        return writes

    def _starting_copy(self, key: Symbol) -> Array | None:
        """The input that is bound beside an output, in the output's shape; None if they are one array."""
        source, output = _array(self._inputs, key), _array(self._outputs, key)
        if self._inputs[key] is self._outputs[key]:
            return None
        if (source.size, source.dtype) != (output.size, output.dtype):
            raise ArgumentValueError(
                f"'{label(key)}' is one buffer, but its input has {source.size} elements of {source.dtype} "
                f"and its output has {output.size} of {output.dtype}"
            )
        if not output.flags.writeable:
            raise ArgumentValueError(f"the output '{label(key)}' is read-only")
        return np.array(source, order="C").reshape(output.shape)


def _array(values: Mapping[Symbol, Any], key: Symbol) -> Array:
    return inspect(values[key], label(key)).array


@contextmanager
def _located() -> Iterator[None]:
    """An error that has no place of its own gets the user's line."""
    try:
        yield
    except PyptoError as error:
        error.location = error.location or user_location()
        raise
