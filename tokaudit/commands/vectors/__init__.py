"""Reference test vectors, for people who implement a tokenizer."""
