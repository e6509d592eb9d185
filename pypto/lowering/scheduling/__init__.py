"""The analyses behind multi-buffering, allocation and sync insertion."""
