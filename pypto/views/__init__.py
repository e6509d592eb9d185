"""A profile as people look at it: as text, as a trace for Perfetto, and as one HTML page."""
