"""The steps of a tuning job. Each DVC stage runs the module of its name."""
