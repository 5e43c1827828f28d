"""The runtimes that serve a model with a tokenizer of their own."""
