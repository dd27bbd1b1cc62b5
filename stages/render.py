"""Run the ISP at random settings, for the U-Net to train on."""

from isptune.steps.render import render

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        render(run)
