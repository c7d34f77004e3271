"""Write down a plant's physics, lint it, and train an event forecaster that uses it."""

__version__ = "0.1.0"
