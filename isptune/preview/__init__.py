"""The picture at a setting that was never rendered, from what a run has learned. No ISP is called."""
