"""Syntax trees to a spec, in this order: imports, expansion, resolution, assembly."""
