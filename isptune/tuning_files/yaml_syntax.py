"""YAML, through libyaml, which libcamera also reads it with."""

import json
import re
from typing import Any

import yaml

from isptune.tuning_files.nesting import Collection, Nested
from isptune.tuning_files.syntax import Group, Leaf, MalformedError

PROPERTIES = re.compile(r"(?:[&!]\S*\s*)*")
"""Anchors and tags."""
LINE_END = re.compile(r"[\r\n]|\Z")


class Yaml(Nested):
    def parse(self) -> None:
        self._last = 0
        """Where the latest scalar or bracket ends."""
        self._anchors: dict[str, tuple[int, int]] = {}
        text = re.sub(r"^%YAML:", "#YAML:", self.text)  # As OpenCV writes it.
        starts = []
        try:
            for event in yaml.parse(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)):
                if isinstance(event, yaml.ScalarEvent | yaml.AliasEvent):
                    self._scalar(event)
                elif isinstance(event, yaml.CollectionStartEvent):
                    starts.append(event)
                    self._open(event)
                elif isinstance(event, yaml.CollectionEndEvent):
                    self._close(starts.pop(), event)
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            cause = (
                "it takes spaces here, not tabs"
                if "\t" in "".join(text.split("\n")[line - 1 : line])
                else error.problem
            )
            raise MalformedError(line, f"not valid YAML: {cause}") from None
        except yaml.reader.ReaderError as error:
            line = text.encode()[: error.position].count(b"\n") + 1
            raise MalformedError(line, f"not valid YAML: {error.reason}") from None

    def _open(self, event: Any) -> None:
        if self.opened and self.opened[-1].wants_key:
            raise MalformedError(event.start_mark.line + 1, "a key must be a word or a number")
        self.open(event.start_mark.index, isinstance(event, yaml.MappingStartEvent))
        if event.flow_style:
            self._last = event.end_mark.index

    def _close(self, opening: Any, event: Any) -> None:
        closed = self.close()
        if closed.is_mapping and opening.flow_style:
            self.add_group(self.braced(closed, self._last), closed.start, event.end_mark.index)
        elif closed.is_mapping:
            self.add_group(group := self._block(closed, 0), closed.start, group.at)
        if opening.flow_style:
            self._last = max(self._last, event.end_mark.index)
        if opening.anchor:
            self._anchors[opening.anchor] = closed.start, self._last

    def _block(self, mapping: Collection, deeper: int) -> Group:
        """The group whose new keys go on a new line, `deeper` columns right of the mapping's latest key."""
        assert mapping.key_at is not None
        indent = " " * (mapping.key_at - self.text.rfind("\n", 0, mapping.key_at) - 1 + deeper)
        address = self.address() if deeper else mapping.address
        if self.text[self._last - 1] == "\n":  # After a block of text.
            return Group(address, self._last, indent, self.newline)
        end = LINE_END.search(self.text, self._last)
        assert end
        return Group(address, end.start(), self.newline + indent)

    def _scalar(self, event: Any) -> None:
        start, end = event.start_mark.index, event.end_mark.index
        word, style = getattr(event, "value", ""), getattr(event, "style", "*") or ""
        self._last = max(self._last, end)
        if style == "*":
            why = f"changing line {{}} would also change every *{event.anchor}"
            self.locked.append((*self._anchors.get(event.anchor, (0, 0)), why))
        elif event.anchor:
            self._anchors[event.anchor] = start, end
        if self.opened and self.opened[-1].wants_key:
            self.key(word, start)
            return
        if style in ("*", "|", ">"):
            self.locked.append(
                (start, end, f"line {{}} holds {'an alias' if style == '*' else 'a block of text'}")
            )
        elif not word and not style:
            self.locked.append((start, end + 1, "the value on line {} is empty; give it any value first"))
            parent = self.opened[-1] if self.opened else None
            if parent and parent.is_mapping and self.text[parent.start] != "{":
                self.groups.append(self._block(parent, 2))
        if self.text[start : start + 1] in ("&", "!") and (
            properties := PROPERTIES.match(self.text, start, end)
        ):
            start = properties.end()
        quote = style if style in ("'", '"') else ""
        spelt_out = self.numbers(start + len(quote), end - len(quote)) if " " in word else None
        self.value(spelt_out or Leaf(start, end, word, quote))

    def word_text(self, word: str, old: Leaf) -> str:
        if old.quote == "'" and word.isprintable():
            return "'" + word.replace("'", "''") + "'"
        typed = word.lower() in ("y", "n", "null") or Leaf(0, 0, word).value != word
        plain = not old.quote and not typed and re.fullmatch(r"[^\W\d][\w.-]*", word)
        return word if plain else json.dumps(word, ensure_ascii=False)

    def insertion(self, group: Group, key: str, value: str) -> tuple[int, str]:
        return group.at, f"{group.before}{self.word_text(key, Leaf(0, 0, ''))}: {value}{group.after}"
