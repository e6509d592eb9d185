"""Runs programs on xDSL's interpreter: values, checks and cycles."""
