"""The .prior language: text to a checked spec. It imports no numerical library."""
