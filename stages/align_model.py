"""Align each device's pictures with the RAW captures, and cut patches."""

from isptune.metaisp.pipeline import align

from .entry import entry

if __name__ == "__main__":
    with entry("models") as (options, folder):
        align(options, folder)
