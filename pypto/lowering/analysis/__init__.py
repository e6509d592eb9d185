"""What the passes ask of the IR: its indices, accesses, dependences and likely cycles."""
