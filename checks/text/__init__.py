"""Whether the vocabulary can spell text, and gives it back."""
