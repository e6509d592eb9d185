"""From the ops of a device function to steps: arithmetic on numbers, control flow, and calls of routines."""
