"""Turns the failures that a check did not expect into findings."""
