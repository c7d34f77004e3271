"""Stage 5: when the events held."""
