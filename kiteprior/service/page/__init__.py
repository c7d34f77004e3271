"""The operators' page of `serve`, with its routes for metrics and health."""
