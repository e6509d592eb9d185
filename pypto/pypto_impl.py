"""The few names that scripts take from the vendor's native module."""

from pypto.frontend.dtypes import DataType, Element
from pypto.frontend.kernel import Kernel
from pypto.frontend.ops.elementwise import div
from pypto.frontend.tensor import Tensor

__all__ = ["DataType", "Element", "GetCompilerMonitorTotalElapsed", "ScalarDivS"]


def GetCompilerMonitorTotalElapsed() -> float:
    """The seconds that this process has spent compiling kernels."""
    return Kernel.compile_seconds


def ScalarDivS(tensor: Tensor, element: Element, reverse: bool = False) -> Tensor:
    """`tensor / element`, or with `reverse`, `element / tensor`."""
    return div(element, tensor) if reverse else div(tensor, element)
