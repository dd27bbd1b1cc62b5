"""Run the closed loop."""

from isptune.tuning.refine import refine

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        refine(run)
