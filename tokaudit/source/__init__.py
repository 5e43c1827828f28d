"""Where a target's files come from, the private copy of them, and their readers."""
