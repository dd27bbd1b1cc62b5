"""A package, so that its servers and workers stop as soon as its tests have ended."""
