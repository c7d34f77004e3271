"""One module a statement: its node, its help, how it is formatted and how it is checked."""
