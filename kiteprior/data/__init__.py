"""Files and built-in data sets to series on a step grid, and their splits."""
