"""What `pypto-hoist-loads` decides: which instructions may leave a loop, and which of those there is room for."""
