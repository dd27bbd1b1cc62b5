"""The trials of a job: the closed loop, gain tables, trade-offs and landscapes."""
