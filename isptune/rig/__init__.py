"""Calling an ISP: executors, locks, and asking a person."""
