"""Score the defaults and the result on held-out scenes."""

from isptune.steps.evaluate import evaluate

from .entry import experiment

if __name__ == "__main__":
    with experiment() as run:
        evaluate(run)
