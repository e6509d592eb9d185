"""The functions of the tensor API, by family."""

from pypto.frontend.ops import subscripts as subscripts  # Only operators reach it, by way of the registry.
