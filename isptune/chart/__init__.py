"""Per-pixel ground truth from a monitor: the Rainbow chart, structured light, and a simulated rig."""
