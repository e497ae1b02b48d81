"""How close in meaning documents are to an example."""

from regal_core.arrays import Floats, unit_rows
from regal_core.corpus.corpus import Corpus
from regal_core.encoder.cache import EncodingCache
from regal_core.progress import Progress

# Some encoders find any two texts 80% alike. The mean of these model-written ones takes that out,
# and unlike a corpus's own mean, it lets a rule match a text the same wherever the text is.
_UNRELATED = (
    "The river froze early that winter.",
    "Could you send me the details by Friday?",
    "A small dog sleeps under the kitchen table.",
    "Officials declined to comment on the report.",
    "I have no idea what happened last night",
    "Mix the flour and the eggs, then leave the dough to rest.",
    "How long does the journey take?",
    "She taught history for thirty years and wrote two books about the region.",
    "The results were in line with earlier studies.",
    "thanks, see you soon",
    "Press the button twice to open the menu.",
    "It was an ordinary day, and nobody expected much of it.",
    "The committee meets on the first Monday of each month.",
    "We ordered two and kept one.",
    "Light from distant stars takes years to reach us.",
    "The number has changed several times since 1998.",
)


def likeness(example: str, corpus: Corpus, cache: EncodingCache, progress: Progress) -> Floats:
    vectors = cache.vectors(Corpus([example, *_UNRELATED]))
    centre = vectors[1:].mean(axis=0)
    found: Floats = (
        unit_rows(cache.vectors(corpus, progress) - centre) @ unit_rows(vectors - centre)[0]
    )
    return found
