"""The files themselves, and the settings saved in them."""
