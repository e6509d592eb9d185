"""Decides which tensor ops are tiled together."""
