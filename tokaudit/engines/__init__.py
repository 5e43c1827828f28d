"""Loads and runs tokenizers, in worker processes."""
