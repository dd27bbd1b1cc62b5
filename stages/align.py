"""Align another camera's pictures, or render a MetaISP look, as an experiment's targets."""

from isptune.steps.align import align

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        align(run)
