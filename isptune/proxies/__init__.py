"""Models of an ISP that are cheap to query."""
