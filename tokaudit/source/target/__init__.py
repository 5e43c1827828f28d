"""Where a tokenizer comes from."""
