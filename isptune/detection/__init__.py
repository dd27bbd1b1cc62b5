"""A frozen object detector, a tracker on top of it, and their scores."""
