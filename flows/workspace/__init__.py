"""A workspace on disk: this clone, its DVC checkout, and the copies in which runs work."""
