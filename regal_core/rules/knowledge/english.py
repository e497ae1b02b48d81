"""spaCy's reading of English, carried over to our own tokens."""

import re
from collections import defaultdict
from collections.abc import Iterator
from enum import IntFlag
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Ints
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import Tokenizer, normalise
from regal_core.errors import MissingToolError

if TYPE_CHECKING:
    from spacy.language import Language
    from spacy.tokens import Doc, Token

MODEL = "en_core_web_sm"
# Cached analyses hold places in these two.
PARTS_OF_SPEECH = """X ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM
    VERB""".split()  # noqa: SIM905
PENN_TAGS = """XX CC CD DT EX FW IN JJ JJR JJS LS MD NN NNP NNPS NNS PDT POS PRP PRP$ RB RBR RBS RP
    SYM TO UH VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB""".split()  # noqa: SIM905

_PIECE = re.compile(r"(?s).{1,5000}\Z|.{1,5000}(?<=[.!?\n])\s|.{1,5000}\s|.{1,5000}")
_CLAUSE_LINKS = frozenset({"advcl", "ccomp", "conj", "parataxis"})
_SUBJECTS = frozenset({"csubj", "expl", "nsubj", "nsubjpass"})
_VERB_PARTS = frozenset({"advmod", "aux", "auxpass", "neg", "prt"})


class Mark(IntFlag):
    OPENS_WORD = 1
    OPENS_CLAUSE = 2
    OPENS_PHRASE = 4
    IN_NOUN_PHRASE = 8
    IN_VERB_PHRASE = 16


@cache
def pipeline() -> Language:
    import spacy

    try:
        return spacy.load(MODEL, exclude=["ner"])
    except OSError:
        raise MissingToolError(
            "Lemmas, parts of speech, chunks and clauses need spaCy's English model. "
            f"Install it with `python -m spacy download {MODEL}`."
        ) from None


def analyse(corpus: Corpus) -> list[bytes]:
    """For each text, three bytes a token, and then a line for each token's lemma."""
    # The parser's memory grows with the text, so a long one goes in pieces.
    pieces = [_PIECE.findall(text) for text in corpus.texts]
    nlp = pipeline()
    with nlp.memory_zone():
        docs = nlp.pipe((piece for own in pieces for piece in own), batch_size=64)
        return [
            _pack(text, [next(docs) for _ in own], corpus.tokenizer)
            for text, own in zip(corpus.texts, pieces, strict=True)
        ]


def unpack(packed: bytes, tokens: int) -> tuple[Ints, list[str]]:
    """Tokens by (part of speech, Penn tag, marks), and the lemmas."""
    codes = np.frombuffer(packed, np.uint8, 3 * tokens).reshape(-1, 3)
    return codes, packed[3 * tokens :].decode().split("\n")[:tokens]


def _pack(text: str, docs: list[Doc], tokenizer: Tokenizer) -> bytes:
    words, base = [], 0
    for doc in docs:
        for word, marks in zip(doc, _marks(doc), strict=True):
            codes = (_place(PARTS_OF_SPEECH, word.pos_), _place(PENN_TAGS, word.tag_))
            words.append((base + word.idx, len(word), word.lemma_, *codes, marks))
        base += len(doc.text)
    packed, lemmas, place = bytearray(), [], -1
    for start, end in tokenizer.find_spans(text):
        opens = 0
        while place + 1 < len(words) and words[place + 1][0] <= start:
            place += 1
            opens |= words[place][-1]
        word_start, length, lemma, part, tag, marks = words[place]
        inside = Mark.IN_NOUN_PHRASE | Mark.IN_VERB_PHRASE
        packed += bytes((part, tag, marks & inside | opens & ~inside))
        # "don't" is do + n't to spaCy, and don + ' + t to us.
        is_whole = word_start == start and start + length <= end and lemma.isalnum()
        lemmas.append(tokenizer.fold(lemma if is_whole else text[start:end]))
    return bytes(packed) + "\n".join(lemmas).encode()


def _place(names: list[str], name: str) -> int:
    return names.index(name) if name in names else 0


def _marks(doc: Doc) -> list[int]:
    marks = [int(Mark.OPENS_WORD)] * len(doc)
    phrases = [(chunk.start, chunk.end, Mark.IN_NOUN_PHRASE) for chunk in doc.noun_chunks]
    for start, end, kind in [*_verb_phrases(doc), *phrases]:
        marks[start:end] = [int(Mark.OPENS_WORD | kind)] * (end - start)
        marks[start] |= int(Mark.OPENS_PHRASE)
    last = None
    for word in doc:
        if not (word.is_punct or word.is_space or word.dep_ == "cc"):
            head = next((up for up in (word, *word.ancestors) if _heads_clause(up)), word).i
            marks[word.i] |= int(Mark.OPENS_CLAUSE) * (head != last)
            last = head
    return marks


def _verb_phrases(doc: Doc) -> Iterator[tuple[int, int, Mark]]:
    """A verb with the auxiliaries, adverbs and particles right beside it."""
    for verb in doc:
        if verb.pos_ in ("VERB", "AUX") and verb.dep_ not in ("amod", "aux", "auxpass"):
            own = {child.i for child in verb.children if child.dep_ in _VERB_PARTS}
            start, end = verb.i, verb.i + 1
            while start - 1 in own:
                start -= 1
            while end in own:
                end += 1
            yield start, end, Mark.IN_VERB_PHRASE


def _heads_clause(word: Token) -> bool:
    return word.dep_ == "ROOT" or (
        word.dep_ in _CLAUSE_LINKS and any(child.dep_ in _SUBJECTS for child in word.children)
    )


def possible_forms(lemmas: set[str]) -> list[str] | None:
    """Every token that spaCy could give one of these lemmas, or None if they cannot be listed."""
    endings, irregular, contracted = _inflections()
    if lemmas & contracted:
        return None
    regular = (
        lemma.removesuffix(base) + ending
        for ending, base in endings
        for lemma in lemmas
        if lemma.endswith(base)
    )
    return [*lemmas, *regular, *(form for lemma in lemmas for form in irregular.get(lemma, ()))]


@cache
def _inflections() -> tuple[set[tuple[str, str]], dict[str, list[str]], set[str]]:
    nlp = pipeline()
    tables = nlp.get_pipe("lemmatizer").lookups  # type: ignore[attr-defined]
    endings = {(a, b) for rules in tables.get_table("lemma_rules").values() for a, b in rules}
    irregular = defaultdict(list)
    for exceptions in tables.get_table("lemma_exc").values():
        for form, lemmas in exceptions.items():
            for lemma in lemmas:
                irregular[normalise(lemma)].append(form)
    fixed = nlp.get_pipe("attribute_ruler").patterns  # type: ignore[attr-defined]
    return endings, irregular, {normalise(item["attrs"].get("LEMMA", "")) for item in fixed}
