"""An object of names and values; for a gain table, a list of them."""

import json

from isptune.export.tuning import Tuning


def text(tuning: Tuning) -> str:
    return json.dumps(tuning.document, indent=2, ensure_ascii=False) + "\n"
