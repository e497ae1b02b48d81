"""Lemmas, parts of speech and chunks beside a corpus's tokens, for the rows that rules reach."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from regal_core.analysis_cache import shared_analyses
from regal_core.arrays import Ints, Mask, ranges
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import Tokenizer
from regal_core.errors import RuleError
from regal_core.labels import unknown
from regal_core.progress import Progress, silent
from regal_core.rules.knowledge import english
from regal_core.rules.knowledge.english import PARTS_OF_SPEECH, PENN_TAGS, Mark
from regal_core.rules.knowledge.terms import Terms, TermTrie, longest
from regal_core.rules.query import Cost, Term
from regal_core.rules.spans import Spans

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher

CHUNKS = {"NP": Mark.IN_NOUN_PHRASE, "VP": Mark.IN_VERB_PHRASE}


class Grammar:
    def __init__(
        self,
        corpus: Corpus,
        folder: Path | None,
        progress: Progress,
        before_parsing: Callable[[list[str]], None] = lambda texts: None,
    ) -> None:
        self._before_parsing = before_parsing
        self._corpus = corpus
        self._folder = folder
        self._progress = progress
        self._is_read = np.zeros(len(corpus), bool)
        self._codes = np.zeros((len(corpus.index.tokens), 3), np.uint8)
        self.parts, self.tags, self.marks = self._codes.T
        self.lemmas = np.zeros(len(self._codes), np.int32)
        # The empty lemma is that of every token not yet read.
        self._lemma_ids = {"": 0}

    @property
    def vocabulary(self) -> list[str]:
        return list(self._lemma_ids)

    def read(self, rows: Mask) -> None:
        new = np.flatnonzero(rows & ~self._is_read).tolist()
        index, ids = self._corpus.index, self._lemma_ids
        if not new:
            return
        cache, selected = shared_analyses(self._folder, english.MODEL), self._corpus.select(new)
        if (is_missing := ~cache.has(selected)).any():
            # A missing model is reported now, and not by whoever the work is left to.
            english.pipeline()
            self._before_parsing(list(compress(selected.texts, is_missing)))
        analyses = cache.get(selected, english.analyse, "Parsing", self._progress)
        for row, packed in zip(new, analyses, strict=True):
            first, after = index.row_starts[row : row + 2].tolist()
            self._codes[first:after], lemmas = english.unpack(packed, after - first)
            self.lemmas[first:after] = [ids.setdefault(lemma, len(ids)) for lemma in lemmas]
        self._is_read |= rows

    def runs(self, rows: Mask, opening: Mark, inside: int = 0) -> Spans:
        """The stretches of `rows` from one `opening` to the next, or to the end of a phrase."""
        self.read(rows)
        index = self._corpus.index
        places = ranges(index.row_starts[:-1][rows], index.row_lengths[rows])
        kinds = self.marks[places] & inside
        opens = (self.marks[places] & opening > 0) | (np.diff(kinds, prepend=0) != 0)
        opens |= places == index.row_starts[index.row_of[places]]
        firsts = np.flatnonzero(opens)
        found = Spans.of_tokens(places[firsts], np.diff(firsts, append=len(places)))
        return found[kinds[firsts] > 0] if inside else found

    def find_inflected(self, terms: Terms, rows: Mask) -> tuple[Spans, Ints]:
        index = self._corpus.index
        lemmatised, forms = _lemmatised(terms, self._folder, index.tokenizer)
        # Parsing is slow, so it is spent only on rows with a word that could start a term.
        if forms is not None:
            hits = np.isin(index.tokens, index.ids_of(forms), kind="table")
            rows = rows & (np.bincount(index.row_of[hits], minlength=len(rows)) > 0)
        self.read(rows)

        vocabulary = pa.array(self.vocabulary, pa.large_string())
        trie = terms.get_trie(index.tokenizer)
        # Out of context a term may get another lemma than in a text, so it is tried both ways.
        spans, entries = longest(
            [
                trie.find(index, index.vocabulary, index.tokens),
                trie.find(index, vocabulary, self.lemmas),
                lemmatised.find(index, vocabulary, self.lemmas),
            ]
        )
        kept = rows[index.row_of[spans.firsts]]
        return spans[kept], entries[kept]


@lru_cache(maxsize=256)
def _lemmatised(
    terms: Terms, folder: Path | None, tokenizer: Tokenizer
) -> tuple[TermTrie, list[str] | None]:
    """The terms as lemmas, and the `possible_forms` of their first words."""
    corpus = Corpus(terms.spellings, tokenizer=tokenizer)
    grammar, index = Grammar(corpus, folder, silent), corpus.index
    grammar.read(corpus.has_text)
    lemmas, firsts = grammar.vocabulary, index.row_starts[:-1][corpus.has_text]
    openers = {lemmas[n] for n in grammar.lemmas[firsts]}
    openers.update(index.words[n] for n in index.tokens[firsts])
    trie = TermTrie(index, pa.array(lemmas, pa.large_string()), grammar.lemmas)
    return trie, english.possible_forms(openers)


@dataclass(frozen=True)
class PartOfSpeech(Term):
    """Words with one of these universal or Penn tags. With none, every word."""

    tags: tuple[str, ...] = ()
    cost = Cost.GRAMMAR

    def __post_init__(self) -> None:
        for tag in self.tags:
            if tag not in PARTS_OF_SPEECH + PENN_TAGS:
                raise RuleError(unknown("part of speech", tag, PARTS_OF_SPEECH + PENN_TAGS))

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        grammar = matcher.grammar
        words = grammar.runs(rows, Mark.OPENS_WORD)
        by_part = np.isin(PARTS_OF_SPEECH, self.tags)[grammar.parts[words.firsts]]
        by_tag = np.isin(PENN_TAGS, self.tags)[grammar.tags[words.firsts]]
        return words[by_part | by_tag] if self.tags else words


@dataclass(frozen=True)
class Chunk(Term):
    kinds: tuple[str, ...] = tuple(CHUNKS)
    cost = Cost.GRAMMAR

    def __post_init__(self) -> None:
        for kind in self.kinds:
            if kind not in CHUNKS:
                raise RuleError(unknown("chunk", kind, CHUNKS))

    def find(self, matcher: Matcher, rows: Mask) -> Spans:
        return matcher.grammar.runs(rows, Mark.OPENS_PHRASE, sum({CHUNKS[k] for k in self.kinds}))
