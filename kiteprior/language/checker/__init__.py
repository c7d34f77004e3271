"""What statements are checked with: symbols, values and their units, the grid, and the draft of the spec."""
