"""The chat template, and what ends a turn."""
