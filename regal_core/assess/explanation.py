"""Why one document got its result."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from scipy.special import logit

from regal_core.claims import claims, label_names, place_of
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.tokens import token_spans
from regal_core.documents import Documents
from regal_core.encoder.cache import EncodingCache
from regal_core.errors import LimitError
from regal_core.kinds.answers import AnswerModel
from regal_core.kinds.protocol import Model, Prediction
from regal_core.labels import is_within
from regal_core.model_input import read_text_corpus
from regal_core.rules.rule import Rule

Place = tuple[int, int]

_STRETCHES = 16
_MOST_SNIPPETS = 3
_TELLING = 0.3
"""Of the effect of the most telling stretch."""


@dataclass(frozen=True)
class Vote:
    rule: Rule
    places: list[Place]
    prevailed: bool


@dataclass(frozen=True)
class Explanation:
    text: str
    prediction: Prediction
    chances: dict[str, float]
    """Likeliest first."""
    votes: list[Vote]
    snippets: list[Place]
    """The stretches without which the model would be least sure, or the spans that it marked."""

    @property
    def reason(self) -> str:
        result, score, _ = self.prediction
        if result is None:
            return "The model gives this document no result."
        won = ", ".join(sorted(label_names(result))) or "No label"
        pro = sum(vote.prevailed for vote in self.votes)
        con = len(self.votes) - pro
        if any(vote.rule.always and vote.prevailed for vote in self.votes):
            why = "a rule that is always right says so"
        elif pro and con:
            why = f"the rules disagree, {pro} for and {con} against, and its wording decides"
        elif pro:
            why = "every rule that matches agrees" if pro > 1 else "the rule that matches agrees"
        elif con:
            why = "its wording outweighs the rules that match"
        else:
            why = "no rule matches, and it resembles the documents that have this result"
        return f"{won}, with a score of {score or 0:.0%}: {why}."


def explain(model: Model, text: str, fields: Mapping[str, Any] | None = None) -> Explanation:
    with TemporaryDirectory() as folder:
        cache, row = EncodingCache(Path(folder), model.encoder), fields or {}
        documents = model.reading(Corpus([text], [row]), cache)
        [prediction] = model.judge(documents)
        if prediction.result is None:
            return Explanation(text, prediction, {}, [], [])
        chances = {label: float(own[0]) for label, own in model.chances(documents).items()}
        won = [label for label in label_names(prediction.result) if label in chances]
        snippets = sorted(filter(None, map(place_of, claims(prediction.result))))
        if won:
            stretches = _stretches(text)
            rest = [text, *(f"{text[:start]} {text[end:]}" for start, end in stretches)]
            without = model.chances(model.reading(Corpus(rest, [row] * len(rest)), cache))
            odds = sum(logit(without[label].astype(float).clip(1e-7, 1 - 1e-7)) for label in won)
            effects = np.asarray(odds)[0] - np.asarray(odds)[1:]
            best = np.argsort(-effects)[:_MOST_SNIPPETS].tolist()
            snippets = sorted(stretches[n] for n in best if effects[n] > _TELLING * effects.max())
        ranked = dict(sorted(chances.items(), key=lambda pair: -pair[1]))
        return Explanation(text, prediction, ranked, _votes(model, documents, prediction), snippets)


def explain_input(model: Model, text: str, fields: Mapping[str, Any]) -> Explanation:
    """Explain a document that is given as `read_text_corpus` takes it."""
    corpus = read_text_corpus(model, text, fields)
    return explain(model, corpus.texts[0], corpus.fields[0])


def _stretches(text: str) -> list[Place]:
    tokens = token_spans(text)
    edges = np.unique(np.linspace(0, len(tokens), _STRETCHES + 1).astype(int)).tolist()
    return [(tokens[first][0], tokens[after - 1][1]) for first, after in pairwise(edges)]


def _votes(model: Model, documents: Documents, prediction: Prediction) -> list[Vote]:
    given, votes = label_names(prediction.result), []
    for rule in model.rules:
        with suppress(LimitError):
            if rule.accepted and (places := documents.matcher.offsets(rule.query)):
                fits = any(rule.is_open or is_within(label, rule.label) for label in given)
                if isinstance(model, AnswerModel):
                    # An answer has no label, so a rule agrees if one of its matches overlaps it.
                    fits = any(
                        start < answer["end"] and answer["start"] < end
                        for answer in prediction.result
                        for start, end in places[0]
                    )
                votes.append(Vote(rule, places[0], fits != rule.against))
    return votes
