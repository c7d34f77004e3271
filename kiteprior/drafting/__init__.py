"""First drafts of a spec, from a built-in data set, a table or an EPANET model."""
