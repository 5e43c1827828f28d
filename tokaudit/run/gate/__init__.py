"""Decides which findings count: config, ignores and baselines."""
