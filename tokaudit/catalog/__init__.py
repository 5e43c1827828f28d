"""What a check and a kind of finding are, and where checks come from."""
