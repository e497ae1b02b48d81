"""A corpus with everything about it that does not depend on rules or annotations."""

from collections import deque
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from regal_core.arrays import Floats, Ints, Mask
from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.duplicates import duplicate_groups
from regal_core.corpus.language import is_english
from regal_core.denoise.denoisers import RuleDenoiser, new_denoisers
from regal_core.encoder.cache import EncodingCache, TokenSample, sample_rows, shared_cache
from regal_core.encoder.likeness import likeness
from regal_core.encoder.revisions import pin_local_revision, split_revision
from regal_core.encoder.token_states import TokenStates
from regal_core.learn.cold_start import Neighbours
from regal_core.learn.features import Features, FeatureSpace
from regal_core.options import ENGLISH_ENCODER, MULTILINGUAL_ENCODER, Options
from regal_core.progress import Progress, silent
from regal_core.readings import Reading
from regal_core.rules.matcher import Matcher
from regal_core.suggest.phrases import SamplePhrases

if TYPE_CHECKING:
    from regal_core.learn.snippet_selector import Snippets

_MOST_TAUGHT = 30_000
"""More unlabelled documents would cost time, and teach nothing more."""
_SELECTORS_KEPT = 3


class Documents:
    """Keep one between rounds: each part is computed on first use, and only then.

    Encodings and analyses are cached in `folder`. Without an `encoder`, the language chooses one.
    """

    def __init__(
        self,
        corpus: Corpus,
        folder: Path | str,
        encoder: str | None = None,
        progress: Progress = silent,
    ) -> None:
        self.corpus = corpus
        self.folder = Path(folder)
        self.progress = progress
        self.denoisers: dict[str, RuleDenoiser] = new_denoisers()
        self.selectors: deque[tuple[Floats, Snippets]] = deque(maxlen=_SELECTORS_KEPT)
        """What the last SnippetSelectors were taught, and what they found."""
        self._encoder = str(encoder) if encoder else None
        self._views: dict[str, Documents] = {}
        self._by_encoder: dict[str, Documents] = {}

    def select(self, rows: Sequence[int]) -> Documents:
        """Some of the rows, read as they are read in the whole."""
        return Documents.read_like(self.corpus.select(rows), self.cache, self.boilerplate)

    def select_encoder(self, options: Options) -> Documents:
        """Return the same corpus with the encoder that `options` ask for.

        `options.encoder` has precedence over the constructor's `encoder`, and that over a preset's.
        """
        encoder = options.encoder or self._encoder or options.chosen_encoder
        if encoder is None or encoder in (self._encoder, split_revision(self._encoder_name)[0]):
            return self
        if encoder not in self._by_encoder:
            self._by_encoder[encoder] = Documents(self.corpus, self.folder, encoder, self.progress)
        return self._by_encoder[encoder]

    def of_field(self, name: str | None) -> Documents:
        """The same rows with one of their fields as the text, or as they are for None."""
        if name is None:
            return self
        if name not in self._views:
            corpus = self.corpus.with_texts(row[name] for row in self.corpus.fields)
            view = Documents(corpus, self.folder, self.cache.local_encoder, self.progress)
            self._views[name] = self if corpus.texts == self.corpus.texts else view
        return self._views[name]

    @classmethod
    def read_like(
        cls,
        corpus: Corpus,
        cache: EncodingCache,
        boilerplate: Boilerplate,
        progress: Progress = silent,
    ) -> Documents:
        """Texts read with the encoder and the boilerplate of another corpus."""
        documents = cls(corpus, cache.root, cache.local_encoder, progress)
        documents.cache, documents.boilerplate = cache, boilerplate
        return documents

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.corpus, self.folder, self._likeness, self.progress)

    @cached_property
    def content_matcher(self) -> Matcher:
        if self.content is self.corpus:
            return self.matcher
        return Matcher(self.content, self.folder, self._likeness, self.progress)

    def _likeness(self, example: str) -> Floats:
        return likeness(example, self.content, self.cache, self.progress)

    @cached_property
    def boilerplate(self) -> Boilerplate:
        return Boilerplate.find(self.corpus.texts)

    @cached_property
    def content(self) -> Corpus:
        return self.corpus.without(self.boilerplate)

    @cached_property
    def groups(self) -> Ints:
        """For each row, the first of its near-duplicates."""
        return duplicate_groups(self.content.index)

    @cached_property
    def distinct(self) -> Mask:
        """One row of each group of near-duplicates, and no empty row."""
        distinct: Mask = (self.groups == np.arange(len(self.groups))) & self.content.has_text
        return distinct

    @cached_property
    def taught(self) -> Mask:
        """The distinct rows, or a draw of them, which stands for all in training."""
        rows = np.random.default_rng(0).permutation(np.flatnonzero(self.distinct))
        return self.matcher.row_mask(rows[:_MOST_TAUGHT])

    @cached_property
    def is_english(self) -> bool:
        return is_english(self.content.index)

    @property
    def _encoder_name(self) -> str:
        return self._encoder or (ENGLISH_ENCODER if self.is_english else MULTILINGUAL_ENCODER)

    @cached_property
    def cache(self) -> EncodingCache:
        """For the revision of the encoder that is current on first use."""
        return shared_cache(self.folder, self._encoder_name)

    def is_encoder_outdated(self) -> bool:
        """Return whether the encoder's weights have changed since `cache` was first used."""
        pinned_encoder = pin_local_revision(self.cache.local_encoder)
        return pinned_encoder != pin_local_revision(self._encoder_name)

    @cached_property
    def _sample_rows(self) -> Ints:
        return sample_rows(self.content)

    @cached_property
    def encoding(self) -> Reading:
        sampled = {self.content.keys[row] for row in self._sample_rows.tolist()}
        return Reading("vectors", self.cache.encoder, self.content, sampled)

    @cached_property
    def features(self) -> tuple[FeatureSpace, Features]:
        # Token states are taken in the same pass, so suggesting later encodes nothing again.
        self.encoding.do(self.folder, progress=self.progress)
        return FeatureSpace.fit(self.content.index, self.cache.vectors(self.content))

    @cached_property
    def token_states(self) -> TokenStates:
        return TokenStates(self.corpus, self.folder, self.cache.encoder)

    @cached_property
    def neighbours(self) -> Neighbours:
        return Neighbours.find(self.features[1], self.taught)

    @cached_property
    def sample(self) -> TokenSample:
        return self.cache.token_sample(self.content, self._sample_rows, self.progress)

    @cached_property
    def phrases(self) -> SamplePhrases:
        return SamplePhrases.collect(self.content, self.sample, self.is_english)
