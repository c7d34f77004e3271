"""Testing a forecaster on every event once, beside rivals that get what it gets."""
