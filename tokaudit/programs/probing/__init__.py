"""What programs are sent, the search among it, and how a result is shown and reproduced."""
