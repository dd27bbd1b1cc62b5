"""Descend on the frozen U-Net."""

from isptune.steps.optimize import optimize

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        optimize(run)
