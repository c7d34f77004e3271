"""Stage 6: the parts that train, validate and test."""
