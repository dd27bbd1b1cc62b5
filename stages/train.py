"""Fit the U-Net proxy."""

from isptune.steps.train import train

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        train(run)
