"""Whether a clause or a sentence is positive, negative or neutral."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from regal_core.analysis_cache import shared_analyses
from regal_core.arrays import Floats
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.revisions import download_revision, get_hub_revision, pin_revision
from regal_core.errors import MissingToolError, RegalError

if TYPE_CHECKING:
    from regal_core.rules.matcher import Matcher

POLARITIES = ("negative", "neutral", "positive")
TRANSFORMER = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"

_LEXICON_CHARACTERS = 2000
"""VADER's time grows with the square of the length."""
_BATCH = 32
_DOWNLOAD_REMEDY = f"The sentiment transformer cannot be loaded. Run `hf download {TRANSFORMER}`."


@cache
def lexicon() -> Any:
    from vaderSentiment.vaderSentiment import SentimentIntensityAnalyzer

    return SentimentIntensityAnalyzer()


def _by_lexicon(texts: list[str]) -> list[float]:
    plain = (text[:_LEXICON_CHARACTERS].replace("’", "'") for text in texts)
    return [lexicon().polarity_scores(text)["compound"] for text in plain]


def _pin_transformer() -> str:
    """Return the transformer's name with its revision, downloading it if necessary."""
    try:
        model = pin_revision(TRANSFORMER)
        download_revision(model, "sentiment transformer")
    except RegalError:
        raise MissingToolError(_DOWNLOAD_REMEDY) from None
    return model


@cache
def _transformer(revision: str | None) -> Any:
    from regal_core.encoder.transformer import fastest_dtype, quiet_transformers

    try:
        return quiet_transformers().pipeline(
            "text-classification",
            TRANSFORMER,
            revision=revision,
            device="cpu",
            dtype=fastest_dtype("cpu"),
        )
    except OSError, ValueError:
        raise MissingToolError(_DOWNLOAD_REMEDY) from None


def _by_transformer(texts: list[str]) -> list[float]:
    order = sorted(range(len(texts)), key=lambda place: len(texts[place]))
    classify = _transformer(get_hub_revision(_pin_transformer()))
    found = classify([texts[n] for n in order], batch_size=_BATCH, truncation=True)
    scores = [(2 * x["score"] - 1) * (1 if x["label"] == "POSITIVE" else -1) for x in found]
    return [score for _, score in sorted(zip(order, scores, strict=True))]


# Each has a score from -1 to 1, and a band around zero that counts as neutral. VADER's band is
# its authors'. The transformer knows no neutral class, and is sure of nearly everything.
ENGINES: dict[str, tuple[Callable[[list[str]], list[float]], float]] = {
    "lexicon": (_by_lexicon, 0.05),
    "transformer": (_by_transformer, 0.9),
}


def polarities(texts: Sequence[str], engine: str, matcher: Matcher) -> list[str]:
    score, neutral_within = ENGINES[engine]
    cache_name = f"sentiment-{engine}"
    if engine == "transformer":
        cache_name += f"@{get_hub_revision(_pin_transformer())}"
    packed = shared_analyses(matcher.folder, cache_name).get(
        Corpus(texts),
        lambda new: [np.float32(value).tobytes() for value in score(new.texts)],
        "Reading sentiment",
        matcher.progress,
    )
    scores: Floats = np.frombuffer(b"".join(packed), np.float32)
    places = 1 + (scores >= neutral_within).astype(int) - (scores <= -neutral_within)
    return [POLARITIES[place] for place in places]
