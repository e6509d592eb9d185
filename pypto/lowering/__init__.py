"""The passes from `pypto` to runnable `pto`, and the analyses they share."""
