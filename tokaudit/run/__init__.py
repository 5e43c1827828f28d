"""Runs checks on targets and judges the results. `auditor.py` is the place to start reading."""
