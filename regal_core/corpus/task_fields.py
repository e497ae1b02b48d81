"""The texts in a Label Studio task's data, as its annotator reads them."""

import base64
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser
from typing import Any

from regal_core.corpus.table import as_text

NAME_PREFIX = "$"

_PLAIN_UPLOAD_KEY = "$undefined$"
_INLINE_TAGS = frozenset({"a", "b", "em", "font", "i", "mark", "span", "strong", "sub", "sup", "u"})


@dataclass(frozen=True)
class TextField:
    """A variable that a labeling config shows as text."""

    key: str
    is_url: bool = False
    is_html: bool = False
    paragraph_key: str | None = None
    base64_charset: str | None = None
    """For a value in base64: the character set of the decoded bytes."""

    @property
    def name(self) -> str:
        """The key of the extracted text among a row's fields."""
        return NAME_PREFIX + self.key

    def get_value(self, data: Mapping[str, Any], default: Any = None) -> Any:
        """Return the field's value in a task's `data`. `key` may be a path such as `a.b[0]`."""
        if self.key in data:
            return data[self.key]
        value: Any = data
        try:
            for step in re.findall(r"\w+", self.key):
                value = value[int(step)] if isinstance(value, list) else value[step]
        except LookupError, TypeError, ValueError:
            return data.get(_PLAIN_UPLOAD_KEY, default)
        return value

    def extract_text(self, value: Any) -> str:
        """Return the text that the editor shows for `value`.

        Raises:
            ValueError: If `base64_charset` is set and `value` cannot be decoded.
        """
        if self.base64_charset:
            value = base64.b64decode(as_text(value) + "==").decode(self.base64_charset)
        if self.paragraph_key and isinstance(value, list):
            value = [item.get(self.paragraph_key) for item in value if isinstance(item, dict)]
        return _extract_visible_text(as_text(value)) if self.is_html else as_text(value)


def join_texts(texts: Iterable[str | None]) -> str:
    """Return a task's text, given those of its fields."""
    return "\n\n".join(filter(None, texts))


class _VisibleTextParser(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self._is_hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.handle_endtag(tag)
        self._is_hidden = tag in ("script", "style")

    def handle_endtag(self, tag: str) -> None:
        self._is_hidden = False
        if tag not in _INLINE_TAGS:
            self.parts.append(" ")

    def handle_data(self, data: str) -> None:
        if not self._is_hidden:
            self.parts.append(data)


def _extract_visible_text(markup: str) -> str:
    parser = _VisibleTextParser()
    # The parser asserts on some malformed declarations. What came before one is still text.
    with suppress(AssertionError):
        parser.feed(markup)
        parser.close()
    return " ".join("".join(parser.parts).split())
