"""Stage 4: readings to series on the step grid."""
