"""Comparing settings on whole pictures, deciding what to ship, and saying so."""
