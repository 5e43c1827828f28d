"""What a snapshot's files say, read without running anything."""
