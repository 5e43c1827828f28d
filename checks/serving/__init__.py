"""One tokenizer in a server: its paths, its state, streaming and time."""
