"""Seeded simulated plants, each with its spec."""
