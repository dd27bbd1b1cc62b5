"""darktable's sidecars. Each module's numbers, such as `sigmoid.contrast`, are a C struct in hexadecimal."""

import base64
import html
import re
import struct
import zlib
from itertools import islice
from pathlib import Path

import numpy as np

from isptune.config.yamlfile import read_yaml
from isptune.tuning_files.syntax import Field, Leaf, MalformedError
from isptune.tuning_files.xml_syntax import ATTRIBUTE, Xml

ENTRY = re.compile(r"<rdf:li\s[^>]*darktable:operation=[^>]*>")
COMPRESSED = re.compile(r'(?<=darktable:params=")gz\d\d([^"]*)')
LARGEST_STRUCT = 1_000_000
STYLE_TAGS = {"modversion": "module", "params": "op_params"}
"""Where a style's tags differ from a sidecar's attributes."""


def _inflated(match: re.Match[str]) -> str:
    try:
        return zlib.decompressobj().decompress(base64.b64decode(match[1]), LARGEST_STRUCT).hex()
    except (ValueError, zlib.error):
        raise MalformedError(match.string.count("\n", 0, match.start()) + 1, "damaged params") from None


class Darktable(Xml):
    """A module with no known layout is `floats` and `ints`, two readings of the same bytes."""

    rooted = False

    def __init__(self, text: str) -> None:
        super().__init__(COMPRESSED.sub(_inflated, text))  # darktable reads either form.

    def parse(self) -> None:
        super().parse()
        layouts = read_yaml(Path(__file__).with_name("presets") / "darktable-modules.yaml")
        self.fields, self.groups = [], []
        self._entries: dict[tuple[str, ...], dict[str, re.Match[str]]] = {}
        """Each module's latest entry in the history, which is the one that counts."""
        end = re.search(r'history_end="(\d+)"', self.text)
        for entry in islice(ENTRY.finditer(self.text), int(end[1]) if end else None):
            own = {
                found[1].removeprefix("darktable:"): found
                for found in ATTRIBUTE.finditer(self.text, *entry.span())
            }
            if not own.keys() >= {"modversion", "params", "enabled"} or not re.fullmatch(
                r"[\da-fA-F]*", own["params"][3]
            ):
                raise MalformedError(
                    self.line(entry.start()), "expected modversion, enabled, and params in hexadecimal"
                )
            instance = own["multi_priority"][3] if "multi_priority" in own else "0"
            self._entries[own["operation"][3] + f"_{instance}" * (instance != "0"),] = own
        for module, own in self._entries.items():
            start, end_at = own["params"].span(3)
            self.fields.append(Field((*module, "enabled"), Leaf(*own["enabled"].span(3), own["enabled"][3])))
            layout = layouts.get(f"{own['operation'][3]} {own['modversion'][3]}", {})
            if layout and 2 * struct.calcsize("".join(layout.values())) == end_at - start:
                self._unpack(module, layout, start)
            else:
                self._unpack(module, {"floats": f"{(end_at - start) // 8}f"}, start)
                self._unpack(module, {"ints": f"{(end_at - start) // 8}i"}, start)

    def _unpack(self, module: tuple[str, ...], layout: dict[str, str], start: int) -> None:
        for name, code in layout.items():
            end = start + 2 * struct.calcsize(code)
            numbers = np.frombuffer(bytes.fromhex(self.text[start:end]), f"<{code[-1]}4")
            leaves = [
                Leaf(at, at + 8, str(own), packing=f"<{code[-1]}")
                for at, own in zip(range(start, end, 8), numbers, strict=True)
            ]
            self.fields += [Field((*module, name), leaves if code[:-1] else leaves[0])] if leaves else []
            start = end

    def companions(self, name: str) -> dict[str, str]:
        """The same history as a style, which darktable applies to any picture."""
        plugins = [
            "".join(
                f"<{STYLE_TAGS.get(key, key)}>{found[3]}</{STYLE_TAGS.get(key, key)}>"
                for key, found in own.items()
            )
            for own in self._entries.values()
        ]
        lines = [
            '<?xml version="1.0" encoding="UTF-8"?>',
            '<darktable_style version="1.0">',
            f"<info><name>{html.escape(name)}</name><description>Tuned by isptune</description></info>",
            "<style>",
            *(f"<plugin>{plugin}</plugin>" for plugin in plugins),
            "</style>",
            "</darktable_style>",
        ]
        return {".dtstyle": "\n".join(lines) + "\n"}
