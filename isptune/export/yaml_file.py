"""A mapping of names to values; for a gain table, a list of them."""

from isptune.config.yamlfile import yaml_text
from isptune.export.tuning import Tuning


def text(tuning: Tuning) -> str:
    return "".join(f"# {line}\n" for line in tuning.advice) + yaml_text(tuning.document)
