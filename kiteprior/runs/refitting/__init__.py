"""A new baseline for some laws or assets of a run, with no retraining."""
