"""The one place that states the version. The build reads it here."""

__version__ = "0.1.0"
