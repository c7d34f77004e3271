"""`suggest`: laws that the normal rows of a plant bear out, as text for an engineer to review."""
