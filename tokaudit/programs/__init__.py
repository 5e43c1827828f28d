"""Whatever encodes, decodes or renders, behind the one interface of `program.py`."""
