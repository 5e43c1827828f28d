"""Other Pythons to load a tokenizer in, and what differs between releases of transformers."""
