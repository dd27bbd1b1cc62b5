"""Measuring an ISP before a search, and watching it until the verdict."""
