"""XML. Elements and attributes are keys, and repeated elements are a list."""

import html
import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any
from xml.parsers import expat

from isptune.config.parameter import flat
from isptune.config.yamlfile import MAX_DEPTH
from isptune.tuning_files.syntax import (
    Address,
    Field,
    Group,
    Leaf,
    Leaves,
    MalformedError,
    Position,
    Syntax,
    keys,
)

MARKUP = re.compile(
    r"""<!--.*?-->|<\?.*?\?>|<!DOCTYPE[^\[>]*(?:\[.*?\]\s*)?>|<!\[CDATA\[(?P<data>.*?)\]\]>|</[^>]*>"""
    r"""|<(?P<tag>[^\s/>]+)(?P<attributes>(?:\s+[^\s=]+\s*=\s*(?:"[^"]*"|'[^']*'))*)\s*/?>|(?P<text>[^<]+)""",
    re.DOTALL,
)
ATTRIBUTE = re.compile(r"""([^\s=]+)\s*=\s*(["'])(.*?)\2""", re.DOTALL)
NAMING = ("name", "key", "id")
"""Attributes by which a path may choose an element."""
DESCRIBING = ("index", "type", "size")
"""Attributes that describe an element's text, as MATLAB's XML has them on every value."""


@dataclass
class _Element:
    tag: str
    start: int
    attributes_end: int
    attributes: list[re.Match[str]]
    end: int = 0
    """Where its closing tag starts; 0 if it has none."""
    texts: list[Leaves] = field(default_factory=list)
    children: list["_Element"] = field(default_factory=list)

    @cached_property
    def name(self) -> str:
        named = {key: own[3] for own in self.attributes if (key := own[1].lower()) in NAMING}
        return html.unescape(named[min(named, key=NAMING.index)].strip()) if named else ""

    @property
    def content(self) -> Leaves | None:
        """Its text. Comments may stand between the parts of a list."""
        if len(self.texts) < 2:
            return self.texts[0] if self.texts else None
        return [leaf for part in self.texts for leaf in (part if isinstance(part, list) else [part])]


class Xml(Syntax):
    rooted = True

    def parse(self) -> None:
        try:
            expat.ParserCreate("utf-8").Parse(self.text.encode(), True)
        except expat.ExpatError as error:
            raise MalformedError(error.lineno, f"not valid XML: {expat.ErrorString(error.code)}") from None
        opened = [_Element("", 0, 0, [])]
        for match in MARKUP.finditer(self.text):
            if match["tag"]:
                attributes = list(ATTRIBUTE.finditer(self.text, *match.span("attributes")))
                element = _Element(match["tag"], match.start(), match.end("attributes"), attributes)
                opened[-1].children.append(element)
                opened += [] if match[0].endswith("/>") else [element]
                if len(opened) > MAX_DEPTH:
                    raise MalformedError(
                        self.line(match.start()), f"nested deeper than the limit of {MAX_DEPTH} levels"
                    )
            elif match[0].startswith("</"):
                opened.pop().end = match.start()
            elif (part := match.lastgroup) and match[part].strip():
                opened[-1].texts.append(self._value(*match.span(part)))
        self._children(opened[0], ())

    def _value(self, start: int, end: int) -> Leaves:
        text = self.text[start:end]
        start += len(text) - len(text.lstrip())
        end = start + len(text.strip())
        return self.numbers(start, end) or Leaf(start, end, html.unescape(text.strip()))

    def _children(self, parent: _Element, address: Address) -> None:
        tags: dict[str, list[_Element]] = {}
        for child in parent.children:
            tags.setdefault(child.tag, []).append(child)
        for tag, same in tags.items():
            count = len(same)
            own = (*address, *keys(tag.rpartition(":")[2]))
            bare = all(child.texts and not child.children and not child.name for child in same)
            if count > 1 and bare:
                self.fields.append(Field(own, [child.content for child in same], implied=len(tags) == 1))
            for index, child in enumerate(same):
                place = (*own, Position(index).called(child.name)) if count > 1 or child.name else own
                self._element(child, place, listed=count > 1 and bare)

    def _element(self, element: _Element, address: Address, listed: bool) -> None:
        if element.content and not listed:
            self.fields.append(Field(address, element.content))
        for attribute in element.attributes:
            key = attribute[1]
            if not key.startswith("xmlns") and not (element.texts and key in DESCRIBING):
                own, value = keys(key.rpartition(":")[2]), self._value(*attribute.span(3))
                self.fields.append(
                    Field((*address, *own), value, key.lower() == "value" and not element.texts)
                )
        at = 0 if element.texts else self.skip_back(element.end, " \t\r\n")
        lead = element.children and self.indent(element.children[-1].start)
        span = element.start, self.text.index(">", element.end or element.attributes_end) + 1
        gap = self.indent(element.start) or ""
        self.groups.append(Group(address, at, lead or "", "", element.attributes_end, span, gap))
        self._children(element, address)

    def word_text(self, word: str, old: Leaf) -> str:
        return html.escape(word)

    def list_text(self, words: Any) -> str:
        return " ".join(flat(words))

    def insertion(self, group: Group, key: str, value: str) -> tuple[int, str]:
        assert group.attributes_at
        if not re.fullmatch(r"[^\W\d][\w-]*", name := key.removeprefix("@")):
            raise ValueError(f"{name!r} is not an XML name")
        if key != name or not group.at:
            return group.attributes_at, f' {name}="{value}"'
        return group.at, f"{group.before}<{name}>{value}</{name}>"
