"""A GGUF file, alone and against its source."""
