"""Turns a report into text for a reader."""
