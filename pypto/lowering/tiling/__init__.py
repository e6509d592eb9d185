"""Turns one stage into loops of `pto` instructions. There is one module for each kind of stage."""
