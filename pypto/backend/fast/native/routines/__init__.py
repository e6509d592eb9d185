"""The functions that do the work of instructions. Extents and addresses are their arguments, so kernels share them."""
