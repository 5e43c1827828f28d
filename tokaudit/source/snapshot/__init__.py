"""A private copy of a target's tokenizer files."""
