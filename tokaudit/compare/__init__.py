"""The one comparison of two programs. `comparison.py` is the place to start reading."""
