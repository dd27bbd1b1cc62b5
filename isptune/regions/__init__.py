"""Which parts of the captures a trial renders: one list, cut on demand with a margin and a packing."""
