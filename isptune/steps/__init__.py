"""One short function for each stage of a job. `stages` has their table, and `sequence` runs them."""
