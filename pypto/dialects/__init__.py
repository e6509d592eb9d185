"""The tensor-level `pypto` dialect and the tile-level `pto` dialect."""
