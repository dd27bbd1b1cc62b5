"""Score MetaISP on held-out scenes."""

from isptune.metaisp.pipeline import evaluate

from .entry import entry

if __name__ == "__main__":
    with entry("models") as (options, folder):
        evaluate(options, folder)
