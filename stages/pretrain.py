"""Pre-train MetaISP on monitor captures."""

from isptune.metaisp.pipeline import pretrain

from .entry import entry

if __name__ == "__main__":
    with entry("models") as (options, folder):
        pretrain(options, folder)
