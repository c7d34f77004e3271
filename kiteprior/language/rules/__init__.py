"""Every diagnostic, as one class with a stable code and the docstring that explains it."""
