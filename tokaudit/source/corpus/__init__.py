"""The user's own dataset, as `--corpus` names it."""
