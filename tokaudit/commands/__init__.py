"""What each command does, as functions. The command line only calls them."""
