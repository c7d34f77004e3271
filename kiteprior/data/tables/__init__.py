"""Stage 2: lines, sheets and frames to blocks of named cells."""
