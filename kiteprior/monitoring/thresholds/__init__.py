"""Learning a monitor from normal rows: the limits of its laws, and the thresholds of its forecasts."""
