"""What an audit returns: plain data."""
