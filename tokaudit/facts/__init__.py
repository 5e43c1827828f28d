"""What checks know of a model, each fact computed once. `audit.py` holds them all."""
