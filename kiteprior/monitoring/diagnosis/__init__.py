"""From the laws that broke to the sensor or part at fault."""
