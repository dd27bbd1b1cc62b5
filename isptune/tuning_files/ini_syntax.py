"""INI files, such as RawTherapee's profiles, and files of `key = value;` lines."""

import re
from dataclasses import replace
from typing import Any

from isptune.config.parameter import flat
from isptune.tuning_files.syntax import NUMBER, Field, Group, Leaf, MalformedError, Syntax, each_leaf, keys

RUN_ON = r"""\\[ \t]*\r?\n(?![ \t]*(?:\[|[^\W\d][\w.\[\] \t]*=))|"[-+.,\d\s]*"(?=\s)"""
"""What carries a line on: a backslash, unless it ends a path before the next key, or numbers in quotes."""
LINE = re.compile(rf"^([ \t]*)((?:{RUN_ON}|[^\r\n])*)", re.MULTILINE)
BLOCK_COMMENT = re.compile(r"(?<![^\s;,])/\*\W.*?\*/", re.DOTALL)
SECTION = re.compile(r"\[(.+)\]\s*(?:[#;].*)?")
KEY = re.compile(r"([^=]+?)(\s*=[ \t]*|\s*:[ \t]+)|([^:]+?)(\s*:[ \t]*)")
COMMENT = re.compile(r"\s+;|(?:\s+|(?<=;))(?:#|//)")
TIGHT_COMMENT = re.compile(rf"{NUMBER}(?=[#;]\s*[^\W\d][^;]*$)")
QUOTED = re.compile(r"""(["'])(.*?)\1(?=\s*(?:(?:[#;]|//).*)?$)""", re.DOTALL)


class Ini(Syntax):
    sections = True

    def parse(self) -> None:
        self.groups.append(Group((), 0, after=self.newline))
        self.text = BLOCK_COMMENT.sub(lambda comment: re.sub(r"\S", " ", comment[0]), self.text)
        self._equals, self._ending = "=", ""
        indent = None  # That of the latest key, whose value may go on in the next line.
        comma = False
        for line in LINE.finditer(self.text):
            content, start = line[2].rstrip(), line.start(2)
            end, group = start + len(content), self.groups[-1]
            if not content or content.startswith(("#", ";", "//")):
                continue
            continued = indent is not None and (len(line[1]) > indent or comma)
            comma = content.endswith((",", "[", "{"))
            if indent is not None and (entries := self._more_entries(start, end)) is not None:
                self.fields[-1] = replace(self.fields[-1], leaves=entries)
            elif section := SECTION.fullmatch(content):
                self.groups.append(group := Group(keys(section[1].strip()), end))
                indent = None
            elif content[0] != "[" and (key := KEY.match(content)):
                self._equals = key[2] or key[4]
                self._ending = ";" * (len(self.groups) == 1 and content.endswith(";"))
                indent = len(line[1])
                address = (*group.address, *keys(key[1] or key[3]))
                self.fields.append(Field(address, self._value(start + key.end(), end)))
            elif continued:
                first = next(each_leaf(self.fields[-1].leaves)).start
                self.locked.append((first, end, "the text on line {} goes on over several lines"))
            elif content[0] == "[" and "]" not in content:  # Any other line holds no value, and stays.
                raise MalformedError(
                    self.line(start), f"expected [section] or key=value, not {content!r:.40}"
                )
            self.groups[-1] = Group(group.address, line.end(), self.newline)

    def _more_entries(self, start: int, end: int) -> list[Leaf] | None:
        """The latest value with this line's numbers added, if both are numbers."""
        own, more = self.fields[-1].leaves, self._value(start, end)
        parts = [
            part if isinstance(part, list) else [part] * bool(part.word.strip("[]{},;"))
            for part in (own, more)
        ]
        if any(isinstance(leaf.value, str) for part in parts for leaf in part[:1]) or not any(parts):
            return None
        parts[0] += parts[1]
        return parts[0]

    def _value(self, start: int, end: int) -> Leaf | list[Leaf]:
        if quoted := QUOTED.match(self.text[start:end]):
            end = start + quoted.end()
            return self.numbers(start + 1, end - 1) or Leaf(start, end, quoted[2], quoted[1])
        comment = COMMENT.search(self.text, start, end)
        spaced = self.text[start:end].count(" ; ") > 1 and self.numbers(start, end)
        if comment and not spaced:
            end = comment.start()
        if number := TIGHT_COMMENT.match(self.text[start:end]):
            end = start + number.end()
        if self.text.count(";", start, end) == 1 and self.text[end - 1] == ";":
            end = max(start, self.skip_back(end - 1, " \t"))
        return self.numbers(start, end) or Leaf(start, end, self.text[start:end])

    def word_text(self, word: str, old: Leaf) -> str:
        if not word.isprintable() or (old.quote and old.quote in word):
            raise ValueError(f"an INI file cannot hold {word!r}")
        return f"{old.quote}{word}{old.quote}"

    def list_text(self, words: Any) -> str:
        if not isinstance(words, list):
            return words
        known = next(
            (f.leaves for f in self.fields if isinstance(f.leaves, list) and len(f.leaves) > 1), None
        )
        if self._ending:
            return f"{{{', '.join(flat(words))}}}"
        between = self.text[known[0].end : known[1].start] if known else ";"
        return between.join(flat(words)) + ";" * (between == ";")

    def insertion(self, group: Group, key: str, value: str) -> tuple[int, str]:
        entry = f"{key}{self._equals}{value}{self._ending}"
        if group in self.groups:
            return group.at, f"{group.before}{entry}{group.after}"
        section = ".".join(map(str, group.address))
        if len(self.groups) == 1 and self.fields:
            return self.groups[0].at, f"{self.newline}{section}.{entry}"
        return len(self.text), self.newline.join(["", f"[{section}]", entry, ""])
