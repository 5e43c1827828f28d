"""Audit a model's tokenizer."""
