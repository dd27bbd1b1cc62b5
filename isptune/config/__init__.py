"""Typed configuration. Nothing here imports a heavy library, so errors come quickly."""
