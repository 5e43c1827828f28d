"""How a target writes conversations, learnt by rendering. `formats.py` has `audit.chat`, and `format.py` one format."""
