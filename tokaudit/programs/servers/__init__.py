"""A client for the tokenize and detokenize endpoints of a running inference server."""
