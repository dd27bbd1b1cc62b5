"""A job to edit, from a tuning file. What shapes the picture is switched on; the rest is in comments."""

import json
import re
from itertools import groupby
from pathlib import Path
from textwrap import wrap

import yaml

from isptune.config.parameter import flat, size_text
from isptune.errors import IsptuneError
from isptune.placeholders import fill, value_text
from isptune.tuning_files.document import Document
from isptune.tuning_files.offers import Offer, offers
from isptune.tuning_files.roles import Column
from isptune.tuning_files.vocabulary import TOPICS

PRESETS = Path(__file__).with_name("presets")
NO_DATA = """manifest: pairs.csv    # EDIT: a CSV with `input` and `target`; or `charts: DIR`, with `limits`
  # With no captures yet, use `charts: {simulate: {iso: 800}}`."""
LIMITS = {
    "sharpening": ["mtf50: {min: 0.25}", "overshoot: {max: 15}"],
    "denoising": [
        "snr: {min: 30}",
        "# texture: {min: 0.6}    # Guards fine detail. It needs the printed page.",
    ],
    "tone": [],
    "colour": ["color_accuracy: {max: 5}"],
    "shading": ["shading: {max: 5}"],
}
"""A spec to start from, for each topic."""


def quoted(text: str) -> str:
    """`text` as a YAML key or value that is read back as it is."""
    # YAML's own words, such as `false`, are short.
    plain = re.fullmatch(r"[^\W\d][\w./\[\] -]*[\w\]]", text) and (
        len(text) > 5 or yaml.safe_load(text) == text
    )
    return text if plain else json.dumps(text, ensure_ascii=not text.isprintable())


def _name(column: Column) -> str:
    steps = [getattr(step, "name", "") or step for step in column.places[0].address]
    return quoted(next((step for step in reversed(steps) if isinstance(step, str)), ""))


def _line(offer: Offer) -> str:
    column = offer.column
    spec = ", ".join(f"{key}: {value_text(value)}" for key, value in offer.spec.items())
    notes = [size_text(offer.value) if len(flat(offer.value)) > 4 else f"now {value_text(offer.value)}"]
    count = len(column.values[0]) if column.inside else len(column.places)
    if count != 1:
        by = f", by {_name(column.key)}" if column.key else ""
        notes.append(f"one of {count}{by}" if count else "not in the file, so this adds it")
    note = "; ".join(filter(None, [*notes, offer.off]))
    return f"    {'# ' * bool(offer.off)}{quoted(offer.path)}: {{{spec}}}    # {note}"


def _block(entries: list[Offer | Column]) -> str:
    lines = [_line(entry) for entry in entries if isinstance(entry, Offer)]
    if names := dict.fromkeys(_name(entry) for entry in entries if isinstance(entry, Column)):
        lead = "    ## "
        lines += wrap(f"Not for tuning: {', '.join(names)}", 110, initial_indent=lead, subsequent_indent=lead)
    return "\n".join(lines)


def _pins(offer: Offer) -> list[str]:
    """Constraints that hold a tone curve's ends, so that black stays black and white stays white."""
    if offer.spec.get("shape") != "rising" or offer.column.topic != "tone":
        return []
    entries, rows = flat(offer.value), isinstance(offer.value, list) and isinstance(offer.value[0], list)
    first = int(bool(offer.spec.get("pairs")))
    ends = {"[0][1]" if rows else f"[{first}]": entries[first], "[-1][1]" if rows else "[-1]": entries[-1]}
    simple = all(key.isidentifier() for key in offer.path.split("."))
    rules = [
        f"{offer.path + at if simple else json.dumps(offer.path + at)} == {end}" for at, end in ends.items()
    ]
    return [f"    {'# ' * bool(offer.off)}- {rule if simple else json.dumps(rule)}" for rule in rules]


def draft(document: Document, config: str, job: str, data: tuple[str, str] | None) -> tuple[str, str]:
    """The job's text, and a sentence about it.

    `config` is the tuning file's path from the job's folder, and `data` the dataset's key and path.
    """
    live = not data and any(group.address[-2:] == ("rpi", "sharpen") for group in document.syntax.groups)
    found, others = offers(document, ("sharpening", "denoising") if live else TOPICS)
    if not found:
        raise IsptuneError(f"{document.path}: it has no numbers to tune")
    on = [offer for offer in found if not offer.off]
    entries: list[Offer | Column] = [*found, *others]
    entries.sort(key=lambda own: own.start if isinstance(own, Offer) else own.places[0].start)
    by_block = groupby(entries, lambda own: (own.column if isinstance(own, Offer) else own).names[:-1])
    blocks = [_block(list(own)) for _, own in by_block]
    if pins := [line for offer in found for line in _pins(offer)]:
        blocks.append("\n".join([f"  {'# ' * all('# -' in line for line in pins)}constraints:", *pins]))
    limits = dict.fromkeys(limit for offer in on for limit in LIMITS.get(offer.column.topic, []))
    spec = "\n  ".join(["limits:    # EDIT: your spec", *(limits or LIMITS["colour"])]) + "\n"
    values = {
        "name": quoted(document.path.name),
        "job": quoted(job),
        "file": quoted(config),
        "data": f"{data[0]}: {quoted(data[1])}" if data else NO_DATA,
        "parameters": "\n\n".join(blocks),
        "limits": spec if data and data[0] == "charts" else "",
    }
    template = (PRESETS / ("raspberry-pi.yaml" if live else "any.yaml")).read_text(encoding="utf-8")
    summary = f"{len(on)} parameters are switched on, and {len(found) - len(on)} are commented out."
    return fill(template, values), summary
