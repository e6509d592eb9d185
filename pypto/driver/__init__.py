"""Takes a module or its text through the passes, and runs the result on the user's arrays."""

from pypto.driver.kernel import CompiledKernel
from pypto.driver.loading import compile_module, load

__all__ = ["CompiledKernel", "compile_module", "load"]
