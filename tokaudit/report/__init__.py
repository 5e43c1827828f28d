"""Results as data, and the formats that show them."""
