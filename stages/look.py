"""Hand a trained model to the experiments that use it as a `look`."""

import shutil
import sys

from .entry import LOOKS, entry

if __name__ == "__main__":
    with entry("models") as (_, folder):
        LOOKS.mkdir(exist_ok=True)
        shutil.copyfile(folder / "model.safetensors", LOOKS / f"{sys.argv[2]}.safetensors")
