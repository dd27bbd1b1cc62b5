"""Split an experiment's dataset by scene, and store its crops."""

from isptune.steps.crop import crop

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        crop(run)
