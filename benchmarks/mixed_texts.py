"""A corpus of any size, for timing all that follows the encoder."""

from pathlib import Path

import numpy as np

from regal_backend.settings import Settings
from regal_core.assess.labelled_set import LabelledSet
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.encoder.text_encoder import Encoding

_SHARD_ROWS = 10_000


def mixed_texts(data: LabelledSet, size: int, folder: Path) -> tuple[list[str], list[str]]:
    """Texts and labels. Each text joins halves of two with its label, and gets their mean vector.

    The vectors are put in the cache at `folder`. Only the token sample is really encoded.
    """
    source, random = Documents(data.train, Settings.load().encodings), np.random.default_rng(0)
    vectors, truth = source.cache.vectors(source.content), np.array(data.train_truth)
    firsts = random.integers(len(truth), size=size)
    seconds = np.zeros_like(firsts)
    for label in data.labels:
        own = truth[firsts] == label
        seconds[own] = random.choice(np.flatnonzero(truth == label), own.sum())
    words = [text.split() for text in data.train.texts]
    texts = [
        " ".join(words[a][: len(words[a]) // 2] + words[b][len(words[b]) // 2 :])
        for a, b in zip(firsts.tolist(), seconds.tolist(), strict=True)
    ]
    mixed = Documents(Corpus(texts), folder, source.cache.encoder)
    nothing = np.empty((0, vectors.shape[1]), np.float16), np.empty(0, np.int32)
    for start in range(0, size, _SHARD_ROWS):
        part = slice(start, start + _SHARD_ROWS)
        means = ((vectors[firsts[part]] + vectors[seconds[part]]) / 2).astype(np.float16)
        mixed.cache.add(mixed.content.keys[part], [Encoding(mean, *nothing) for mean in means])
    mixed.encoding.do(folder)
    return texts, truth[firsts].tolist()
