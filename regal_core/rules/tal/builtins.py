"""TAL's built-ins. Each is a query, plus the values that its variables get at each match."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from regal_core.arrays import Mask
from regal_core.corpus.passages import Unit
from regal_core.errors import RuleError
from regal_core.labels import find_label, unknown
from regal_core.rules.knowledge import sentiment
from regal_core.rules.knowledge.dictionaries import (
    Dictionary,
    Inflected,
    InflectedDictionary,
    Lemma,
    Synonyms,
)
from regal_core.rules.knowledge.english import PARTS_OF_SPEECH, PENN_TAGS, Mark
from regal_core.rules.knowledge.grammar import CHUNKS, Chunk, PartOfSpeech
from regal_core.rules.knowledge.wordnet import Sense
from regal_core.rules.library import Library
from regal_core.rules.matcher import Matcher
from regal_core.rules.patterns import Regex
from regal_core.rules.query import Cost, Query, cost_of
from regal_core.rules.query_parser import inner_query
from regal_core.rules.spans import Spans
from regal_core.rules.tal.syntax import Argument, Found, Piece, Value, Variable

Columns = Sequence[Sequence[Value]]

_SENTIMENT_PIECES = ("clause", "sentence")


@dataclass(frozen=True)
class Finder:
    query: Query

    @property
    def cost(self) -> Cost:
        return cost_of(self.query)

    @property
    def outputs(self) -> int:
        return 1

    def hits(self, matcher: Matcher, rows: Mask, passages: Spans) -> tuple[Spans, Columns]:
        """At least the matches in `passages`, which lie in `rows`. Then a column an output."""
        spans = matcher.spans(self.query, rows)
        return spans, [self.values(matcher, spans)]

    def values(self, matcher: Matcher, spans: Spans) -> Sequence[Value]:
        return _pieces(spans)


@dataclass(frozen=True)
class _Groups(Finder):
    query: Regex

    @property
    def outputs(self) -> int:
        return self.query.groups or 1

    def hits(self, matcher: Matcher, rows: Mask, passages: Spans) -> tuple[Spans, Columns]:
        whole, *groups = self.query.captures(matcher, rows, self.query.groups)
        order = np.argsort(whole.starts)
        return whole[order], [_pieces(part[order]) for part in groups or [whole]]


@dataclass(frozen=True)
class _Entries(Finder):
    query: Dictionary | Inflected

    def hits(self, matcher: Matcher, rows: Mask, passages: Spans) -> tuple[Spans, Columns]:
        spans, entries = self.query.entries(matcher, rows)
        names = self.query.terms.names
        return spans, [[names[entry] for entry in entries.tolist()]]


class _Lemmas(Finder):
    def values(self, matcher: Matcher, spans: Spans) -> Sequence[Value]:
        words = matcher.grammar.vocabulary
        return [words[lemma] for lemma in matcher.grammar.lemmas[spans.firsts].tolist()]


class _Tags(Finder):
    def values(self, matcher: Matcher, spans: Spans) -> Sequence[Value]:
        return [PARTS_OF_SPEECH[part] for part in matcher.grammar.parts[spans.firsts].tolist()]


class _ChunkKinds(Finder):
    def values(self, matcher: Matcher, spans: Spans) -> Sequence[Value]:
        marks = matcher.grammar.marks[spans.firsts] & int(Mark.IN_NOUN_PHRASE)
        return ["NP" if mark else "VP" for mark in marks.tolist()]


@dataclass(frozen=True)
class _Sentiment(Finder):
    engine: str
    piece: str

    @property
    def cost(self) -> Cost:
        return Cost.MODEL

    @property
    def outputs(self) -> int:
        return 2

    def hits(self, matcher: Matcher, rows: Mask, passages: Spans) -> tuple[Spans, Columns]:
        index, sentences = matcher.index, matcher.passages(Unit.SENTENCE)
        edges = sentences
        if self.piece == "clause":
            # The parser's sentences are not quite ours, and no clause may cross one of ours.
            edges = np.union1d(edges, matcher.grammar.runs(rows, Mark.OPENS_CLAUSE).firsts)
        pieces = Spans.of_tokens(edges[:-1], np.diff(edges))
        holder = passages.starts.searchsorted(pieces.starts, "right") - 1
        pieces = pieces[(holder >= 0) & (pieces.ends <= passages.ends[holder])]
        found = sentiment.polarities(matcher.texts(pieces), self.engine, matcher)
        if self.engine == "lexicon" and self.piece == "clause":
            # A lexicon misses most ways of putting an opinion, so a clause with none of its words
            # more often shares its sentence's polarity than has none.
            around = sentences.searchsorted(pieces.firsts, "right") - 1
            wholes = Spans.of_tokens(sentences[around], np.diff(sentences)[around])
            wider = sentiment.polarities(matcher.texts(wholes), self.engine, matcher)
            found = [b if a == "neutral" else a for a, b in zip(found, wider, strict=True)]

        weights = np.array([sentiment.lexicon().lexicon.get(word, 0) for word in index.words])
        words: list[Value] = []
        for first, after in zip(pieces.firsts.tolist(), pieces.afters.tolist(), strict=True):
            strengths = np.abs(weights[index.tokens[first:after]])
            strongest = Spans.of_tokens(first + strengths.argmax(keepdims=True))
            words.append(_pieces(strongest)[0] if strengths.any() else "")
        return pieces, [words, found]


def _pieces(spans: Spans) -> list[Value]:
    edges = zip(spans.starts.tolist(), spans.ends.tolist(), strict=True)
    return [Piece(start, end) if end else "" for start, end in edges]


def _one(texts: list[str], usage: str) -> str:
    if len(texts) != 1 or not texts[0].strip():
        raise RuleError(f"write this as {usage}.")
    return texts[0]


def _dictionary(texts: list[str], library: Library) -> Dictionary:
    name, _, concept = _one(texts, "a built-in with one name, in quotes").partition(">")
    return Dictionary(library.require(name), concept.rpartition(">")[2].strip())


def _concept(texts: list[str], library: Library) -> Finder:
    if len(texts) != 2:
        raise RuleError('write this as #concept("Dog", "animals"): a concept, then its taxonomy.')
    return _Entries(Dictionary(library.require(texts[1]), texts[0]))


def _synonym(texts: list[str], library: Library) -> Finder:
    sense = _one([".".join(texts)], '#synonym("car.n.01") or #synonym("car", "n", 1)')
    return _Entries(Synonyms(Sense.of(sense)))


def _query(texts: list[str], library: Library) -> Finder:
    return Finder(inner_query(_one(texts, '#query("screen NEAR/3 bright")'), library))


_FINDERS: dict[str, Callable[[list[str], Library], Finder]] = {
    "regex": lambda texts, _: _Groups(Regex.of(_one(texts, '#regex("[0-9]+")'))),
    "dictionary": lambda texts, library: _Entries(_dictionary(texts, library)),
    "memberLemma": lambda texts, lib: _Entries(InflectedDictionary(_dictionary(texts, lib))),
    "concept": _concept,
    "synonym": _synonym,
    "lemma": lambda texts, _: _Entries(Lemma(tuple(texts))) if texts else _Lemmas(PartOfSpeech()),
    "posTag": lambda texts, _: _Tags(PartOfSpeech(tuple(map(str.upper, texts)))),
    "chunk": lambda texts, _: _ChunkKinds(Chunk(tuple(map(str.upper, texts or CHUNKS)))),
    "query": _query,
}
# Without quotes these would be variables, and match any word.
_BARE_CONSTANTS = {"posTag": [*PARTS_OF_SPEECH[1:], *PENN_TAGS], "chunk": [*CHUNKS]}


def _sentiment(engine: str, piece: str, arguments: Sequence[Argument]) -> Found:
    outputs: list[Argument] = []
    for argument in arguments:
        if isinstance(argument, Variable) or argument.lower() in sentiment.POLARITIES:
            outputs.append(argument)
        elif argument in sentiment.ENGINES:
            engine = argument
        elif argument in _SENTIMENT_PIECES:
            piece = argument
        else:
            choices = [*sentiment.POLARITIES, *sentiment.ENGINES, *_SENTIMENT_PIECES]
            raise RuleError(unknown("option", argument, choices))
    # The polarity is what is wanted when only one thing is.
    outputs = [Variable("_"), *outputs] if len(outputs) == 1 else outputs
    return Found(_Sentiment(PartOfSpeech(), engine, piece), tuple(outputs))


_SENTIMENTS = {
    "sentimentClassifier": partial(_sentiment, "lexicon", "clause"),
    "sentimentClassifierSPACY": partial(_sentiment, "lexicon", "clause"),
    "sentimentClassifierNLTK": partial(_sentiment, "lexicon", "sentence"),
    "sentimentClassifierSTANFORD": partial(_sentiment, "transformer", "clause"),
    "sentimentClassifierALLEN": partial(_sentiment, "transformer", "sentence"),
}


def builtin(written: str, arguments: Sequence[Argument], library: Library) -> Found:
    """Texts say what to look for, and variables take what is found, in whichever order."""
    name = find_label(written, [*_FINDERS, *_SENTIMENTS])
    if name is None:
        raise RuleError(unknown("built-in", written, [*_FINDERS, *_SENTIMENTS]))
    if name in _SENTIMENTS:
        found = _SENTIMENTS[name](arguments)
    else:
        bare = _BARE_CONSTANTS.get(name, [])
        given = [a.name if isinstance(a, Variable) and a.name in bare else a for a in arguments]
        finder = _FINDERS[name]([item for item in given if isinstance(item, str)], library)
        found = Found(finder, tuple(item for item in given if isinstance(item, Variable)))
    if len(found.arguments) > found.finder.outputs:
        raise RuleError(f"this #{name} can fill {found.finder.outputs} variable(s), and no more.")
    return found
