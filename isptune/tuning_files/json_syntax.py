"""JSON, with comments and trailing commas allowed."""

import json
import re

from isptune.tuning_files.nesting import Nested
from isptune.tuning_files.syntax import Group, Leaf, MalformedError

STRING = r'"(?:\\.|[^"\\])*+"'
COMMENT = re.compile(rf"({STRING})|//[^\r\n]*|/\*.*?\*/", re.DOTALL)
TRAILING_COMMA = re.compile(rf"({STRING})|,(?=\s*[\]}}])")
TOKEN = re.compile(rf"{STRING}|[\[\]{{}}]|[^\s\[\]{{}},:]+")


def _blank(match: re.Match[str]) -> str:
    return match[1] or re.sub(r"[^\r\n]", " ", match[0])


class Json(Nested):
    def parse(self) -> None:
        text = TRAILING_COMMA.sub(_blank, COMMENT.sub(_blank, self.text))
        try:
            json.loads(text, strict=False)
        except json.JSONDecodeError as error:
            cause = error.msg[0].lower() + error.msg[1:].removesuffix(" at")
            raise MalformedError(error.lineno, f"not valid JSON: {cause} at column {error.colno}") from None
        except RecursionError:
            pass  # `open` names the limit.
        last = 0
        for match in TOKEN.finditer(text):
            token = match[0]
            if token in "[{":
                self.open(match.start(), token == "{")
            elif token == "]":
                self.close()
            elif token == "}":
                closed = self.close()
                self.add_group(self.braced(closed, last), closed.start, match.end())
            elif token[0] != '"':
                self.value(Leaf(*match.span(), token))
            elif self.opened and self.opened[-1].wants_key:
                self.key(json.loads(token, strict=False), match.start())
            else:
                self.value(Leaf(*match.span(), json.loads(token, strict=False), '"'))
            last = match.end()

    def word_text(self, word: str, old: Leaf) -> str:
        return json.dumps(word, ensure_ascii=False)

    def insertion(self, group: Group, key: str, value: str) -> tuple[int, str]:
        return group.at, f"{group.before}{json.dumps(key, ensure_ascii=False)}: {value}"
