"""How numbers and times are written. Every later stage relies on it."""
