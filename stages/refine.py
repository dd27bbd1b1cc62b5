"""Run the closed loop."""

from isptune.steps.refine import refine

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        refine(run)
