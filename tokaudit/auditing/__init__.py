"""Runs checks over a view of a snapshot and its engines."""
