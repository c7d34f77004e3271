"""The two training stages and their settings."""
