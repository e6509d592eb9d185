"""From `pypto` to runnable `pto`.

Each module here is one pass, as is the package `decompose`, and `pipeline` runs them in order. The other packages hold
what the passes are made of: `analysis` and `rewriting` serve them all, and each of the rest serves a few.
"""
