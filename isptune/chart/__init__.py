"""Charts: finding and measuring printed ones, and per-pixel ground truth from one on a monitor."""
