"""What the passes build and tidy the IR with."""
