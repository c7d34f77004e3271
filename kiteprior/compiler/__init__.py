"""A checked spec and series to typed tensors."""
