"""Stage 3: cells to timed readings, as a spec declares them."""
