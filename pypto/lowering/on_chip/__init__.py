"""How a buffer is laid out in a tile, and how instructions come to work on it there."""
