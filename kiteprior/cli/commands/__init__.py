"""One module a command; each defines `command`, and imports its heavy modules when called."""
