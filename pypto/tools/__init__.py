"""The command-line tools, and what makes our dialects known to xDSL's own."""
