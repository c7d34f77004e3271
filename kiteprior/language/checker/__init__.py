"""Syntax trees to a spec: names, units, laws and the causal graph."""
