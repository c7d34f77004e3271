"""A trained run: making it, storing it and using it."""
