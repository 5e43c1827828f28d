"""Measures tokaudit against a bare tokenizer load in the same run. See docs/performance.md."""
