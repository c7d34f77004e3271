"""Linting files: finding them, choosing rules, fixing, and the formats that CI reads."""
