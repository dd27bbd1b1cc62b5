"""Fit the U-Net proxy."""

from isptune.tuning.paper import train

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        train(run)
