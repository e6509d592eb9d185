"""The run-time names that host scripts use."""

from pypto.frontend.enums import RunMode

__all__ = ["RunMode", "_device_synchronize"]


def _device_synchronize() -> None:
    """Nothing is pending: a kernel has finished by the time its call returns."""
