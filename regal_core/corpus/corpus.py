"""The documents of one job."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from regal_core.arrays import Mask
from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer

KEY_BYTES = 16
MAX_CHARACTERS = 5_000_000
"""In one document."""
TOO_LONG = f"it is longer than {MAX_CHARACTERS:,} characters"


def content_key(text: str) -> bytes:
    return hashlib.blake2b(text.encode("utf-8", "replace"), digest_size=KEY_BYTES).digest()


class Corpus:
    """Texts by row. What is derived from them is built on first use and then kept."""

    def __init__(
        self,
        texts: Iterable[str],
        fields: Sequence[Mapping[str, Any]] = (),
        tokenizer: Tokenizer = CURRENT_TOKENIZER,
    ) -> None:
        """`fields` holds each row's other values, for rules that ask about them."""
        # JSON can carry half of a surrogate pair, which tokenizers refuse. Offsets are unchanged.
        self.texts = [text.encode("utf-8", "replace").decode() for text in texts]
        self.fields = fields or [{}] * len(self.texts)
        self.tokenizer = tokenizer
        self._stripped: dict[Boilerplate, Corpus | None] = {}

    def __len__(self) -> int:
        return len(self.texts)

    def select(self, rows: Iterable[int]) -> Corpus:
        rows = list(rows)
        fields = [self.fields[row] for row in rows]
        return Corpus((self.texts[row] for row in rows), fields, self.tokenizer)

    def with_texts(self, texts: Iterable[str]) -> Corpus:
        """Return a corpus with the same fields and tokenizer, and `texts` as its texts."""
        return Corpus(texts, self.fields, self.tokenizer)

    def with_tokenizer(self, tokenizer: Tokenizer) -> Corpus:
        return self if tokenizer == self.tokenizer else Corpus(self.texts, self.fields, tokenizer)

    def without(self, boilerplate: Boilerplate) -> Corpus:
        if boilerplate not in self._stripped:
            stripped = [boilerplate.strip(text) for text in self.texts]
            is_same = stripped == self.texts
            self._stripped[boilerplate] = None if is_same else self.with_texts(stripped)
        return self._stripped[boilerplate] or self

    @cached_property
    def index(self) -> TokenIndex:
        return TokenIndex(self.texts, self.tokenizer)

    @cached_property
    def keys(self) -> list[bytes]:
        return [content_key(text) for text in self.texts]

    @cached_property
    def token_keys(self) -> list[bytes]:
        """Cache keys for values that are indexed by token.

        They differ between tokenizer versions wherever the tokens can, which excludes ASCII text.
        """
        if (version := self.tokenizer.version) == 1:
            return self.keys
        salt = bytes([version])
        return [
            key
            if text.isascii()
            else hashlib.blake2b(key, digest_size=KEY_BYTES, salt=salt).digest()
            for key, text in zip(self.keys, self.texts, strict=True)
        ]

    @cached_property
    def has_text(self) -> Mask:
        return self.index.row_lengths > 0
