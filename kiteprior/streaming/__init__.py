"""Forecasts and alarms for rows as they arrive."""
