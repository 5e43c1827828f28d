"""The tokenizer against its model: its weights, its inputs, its base and its training data."""
