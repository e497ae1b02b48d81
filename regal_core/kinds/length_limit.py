"""The length limit of the kinds whose model reads every token of a document."""

from regal_core.corpus.corpus import Corpus
from regal_core.errors import DataError

MAX_SPAN_CHARACTERS = 1_000_000
"""In one document, which is encoded in one call that cannot be interrupted or resumed."""
TOO_LONG_FOR_SPANS = (
    f"it is longer than {MAX_SPAN_CHARACTERS:,} characters, the limit for spans and answers"
)


def check_text_lengths(corpus: Corpus) -> None:
    """Raise `DataError` if a text has more than `MAX_SPAN_CHARACTERS`."""
    for row, text in enumerate(corpus.texts, 1):
        if len(text) > MAX_SPAN_CHARACTERS:
            raise DataError(
                f"Row {row} ({len(text):,} characters) cannot be used, because "
                f"{TOO_LONG_FOR_SPANS}. Split it into shorter documents."
            )
