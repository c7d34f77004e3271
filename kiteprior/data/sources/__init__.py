"""Stage 1: from what the user names to files, and their lines."""
