"""Scores, strata and baselines."""
