"""The tuning loop, from crops to held-out scores."""
