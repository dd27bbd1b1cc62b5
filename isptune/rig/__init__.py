"""Calling an ISP: executors, locks, checks and the journal of its renders."""
