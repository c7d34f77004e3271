"""Drafting the physics of a water network from its EPANET model."""
