"""Fine-tune MetaISP on real scenes."""

from isptune.metaisp.pipeline import finetune

from .entry import entry

if __name__ == "__main__":
    with entry("models") as (options, folder):
        finetune(options, folder)
