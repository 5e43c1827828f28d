"""`tokaudit fix`: remedies as edits to JSON files, tried on a copy before anyone sees them."""
