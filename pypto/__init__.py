"""A compiler and checking simulator for Ascend NPU kernels."""
