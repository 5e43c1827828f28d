"""What every part shares: errors, options, findings as data, and wording."""
