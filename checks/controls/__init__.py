"""Control tokens: what can produce them, and what they do to their neighbours."""
