"""Encoders, predictor, hazard head and losses. They know tensors, not specs."""
