"""The picture at a setting that was never rendered, blended from those that were. No ISP is called."""
