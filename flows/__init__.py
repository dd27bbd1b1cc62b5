"""Prefect flows that order and place DVC stages."""
