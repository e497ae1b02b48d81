"""What a text says, without markup, quoted replies, signatures and sentences from templates.

The encoder, the n-gram features and the suggestions read this. Rules match the whole text,
though the model learns only from their matches in this.
"""

import re
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

_MIN_DOCUMENTS = 10
_MIN_SHARE = 0.002
_DOCUMENTS_SEARCHED = 10_000
_LONG_WORDS = 8
"""A shorter sentence recurs because people do say it, so it goes only as part of a signature."""
_SIGNATURE_LINES = 8
_MIN_WORDS_LEFT = 2

_HIDDEN = re.compile(r"<(style|script|head)\b[^<]*(?:<(?!/\1|\1)[^<]*)*</\1>|<!--[^<>]*-->", re.I)
_TAG = re.compile(r"</?([a-zA-Z][a-zA-Z0-9]*)(?:\s+[\w-]+=[^<>]{0,500})?\s*/?>")
_BLOCK_TAGS = frozenset({"blockquote", "br", "div", "h1", "h2", "h3", "li", "p", "tr"})
_GAP = re.compile(r" {9,}")
_REPLY_STARTS = re.compile(
    r"^[ \t]{0,9}(?:On .{5,200}\n?.{0,100}wrote:|-{2,} ?Original Message ?-{2,}|-- ?"
    r"|From: .{1,200}\n[ \t]{0,9}(?:Sent|Date): .{1,200})[ \t\r]{0,9}$",
    re.MULTILINE | re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+")
_LETTER = re.compile(r"[^\W\d_]")
_FORM_FIELD = re.compile(r"[\w ]{1,25}: [^\d@]+")
_SLOT = re.compile(r"\S*[\d@]\S*|(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")
_LONGEST_SENTENCE = 1000


@dataclass(frozen=True)
class Boilerplate:
    repeated: frozenset[int] = frozenset()
    """Hashes of the lines and sentences that many different texts share."""

    @classmethod
    def find(cls, texts: Iterable[str]) -> Boilerplate:
        # Chosen by content, so that the order of the texts makes no difference.
        sample = sorted(set(texts), key=lambda text: (zlib.crc32(text.encode()), text))
        sample = sample[:_DOCUMENTS_SEARCHED]
        counts = Counter(mark for text in sample for mark in set(_marks(_own_lines(text))))
        least = max(_MIN_DOCUMENTS, _MIN_SHARE * len(sample))
        return cls(frozenset(mark for mark, count in counts.items() if count >= least))

    def strip(self, text: str) -> str:
        """Each step is left out if nearly nothing would remain, as of a forwarded message."""
        lines = _own_lines(text)
        if not self.repeated or self.repeated.isdisjoint(_marks(lines)):
            return "\n".join(lines)
        lines = [line.strip() for line in lines if line.strip()]
        kept = [line for line in map(self._without_templates, lines) if line]
        if len(kept) > 1 and kept[0].endswith((",", "!")) and _mark(kept[0]) in self.repeated:
            del kept[0]
        signature = len(kept)
        for place in range(len(kept) - 1, max(0, len(kept) - 1 - _SIGNATURE_LINES), -1):
            if _is_long(kept[place]):
                break
            if _mark(kept[place]) in self.repeated and not _FORM_FIELD.fullmatch(kept[place]):
                signature = place
        return "\n".join(kept[:signature] if _says_something(kept[:signature]) else lines)

    def _without_templates(self, line: str) -> str:
        if _is_long(line) and _mark(line) in self.repeated:
            return ""
        sentences = _SENTENCE_END.split(line)
        return " ".join(s for s in sentences if not (_is_long(s) and _mark(s) in self.repeated))


def _own_lines(text: str) -> list[str]:
    if "<" in text:
        text = _GAP.sub(" ", _TAG.sub(_blank, _HIDDEN.sub(" ", text)))
    lines = text.split("\n")
    if len(lines) == 1:
        return lines
    reply = _REPLY_STARTS.search(text)
    own = text[: reply.start()].split("\n") if reply else lines
    # Someone who answers below the quote has nothing above it.
    for candidate in (own, lines):
        unquoted = [line for line in candidate if not line.lstrip().startswith(">")]
        if _says_something(unquoted):
            return unquoted
    return lines


def _blank(tag: re.Match[str]) -> str:
    return ("\n" if tag[1].lower() in _BLOCK_TAGS else "").ljust(len(tag[0]))


def _marks(lines: list[str]) -> Iterator[int]:
    filled = [line.strip() for line in lines if line.strip()]
    for line in filled:
        sentences = _SENTENCE_END.split(line)
        # A text that is one sentence and nothing else is not padded with it.
        if len(sentences) > 1:
            yield from map(_mark, filter(_is_long, sentences))
        # A line of figures alone, such as a rating, is no template.
        if len(filled) > 1 and _LETTER.search(line):
            yield _mark(line)


def _mark(sentence: str) -> int:
    """The same for a template whatever names, numbers and addresses are filled in."""
    plain = sentence if len(sentence) > _LONGEST_SENTENCE else _SLOT.sub("_", sentence)
    encoded = plain.lower().encode()
    return zlib.crc32(encoded) << 31 | zlib.adler32(encoded) >> 1


def _is_long(sentence: str) -> bool:
    return sentence.count(" ") + 1 >= _LONG_WORDS


def _says_something(lines: list[str]) -> bool:
    text = " ".join(lines)
    return len(text.split(maxsplit=_MIN_WORDS_LEFT)) >= _MIN_WORDS_LEFT or not text.isascii()
