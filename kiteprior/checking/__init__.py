"""Whether data agrees with a spec."""
