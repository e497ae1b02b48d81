"""What a round needs from a kind of task."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, ClassVar, Literal, NamedTuple, Protocol

import numpy as np
from scipy.special import bdtr

from regal_core.arrays import Floats, Mask
from regal_core.assess.findings import Measure
from regal_core.claims import claims
from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.input_schema import InputSchema
from regal_core.corpus.rows import read_rows
from regal_core.corpus.task_fields import TextField
from regal_core.corpus.tokens import CURRENT_TOKENIZER, Tokenizer
from regal_core.denoise.annotators import Opinions, find_consensus, is_disputed
from regal_core.denoise.ballots import Ballots
from regal_core.documents import Documents
from regal_core.encoder.cache import EncodingCache
from regal_core.encoder.revisions import join_revision, split_revision
from regal_core.learn.head import ACCEPTED_ABOVE
from regal_core.options import Options
from regal_core.progress import Progress, silent
from regal_core.readings import Reading
from regal_core.rules.rule import Rule
from regal_core.shards import Arrays
from regal_core.suggest.proposer import Suggestion

State = tuple[dict[str, Any], Arrays]

_CHANCE = 0.01
"""A sound rule meets this many contrary annotations no more often than this."""


class Prediction(NamedTuple):
    result: Any
    score: float | None
    source: Literal["human", "rules", "model", "none"]


NO_PREDICTION = Prediction(None, None, "none")


class Contradiction(NamedTuple):
    """An accepted rule that annotations speak against."""

    rule: Rule
    agreeing: int
    annotated: int

    def __str__(self) -> str:
        return f"Only {self.agreeing} of {self.annotated} annotated matches agree with: {self.rule}"


def is_refuted(hits: Floats, seen: Floats) -> Mask:
    # Uncertain documents are annotated first, and on those even a good rule is right by half.
    refuted: Mask = (hits < seen / 3) & (bdtr(hits, seen.astype(int), ACCEPTED_ABOVE) < _CHANCE)
    return refuted


def contradictions(rules: Sequence[Rule], hits: Floats, seen: Floats) -> list[Contradiction]:
    refuted = np.flatnonzero(is_refuted(hits, seen)).tolist()
    return [Contradiction(rules[n], int(hits[n]), int(seen[n])) for n in refuted]


@dataclass(frozen=True)
class Supervision:
    """All that people have said about a corpus."""

    labels: Sequence[str]
    rules: Sequence[Rule] = ()
    """Accepted and rejected. `settle` says which of several verdicts on one rule counts."""
    annotations: Mapping[int, Any] = field(default_factory=dict)
    """Results by row."""
    may_add_labels: bool = False
    """Whether a label that a program gives joins `labels`."""
    opinions: Opinions = field(default_factory=dict)
    """Who said what. Where people differ, a round chooses the row's annotation from these."""
    default_labels: Sequence[str] = ()
    """Labels that the labeling config preselects with `selected="true"`."""


@dataclass(frozen=True)
class Model(ABC):
    encoder: str
    """As `name@revision`. A format 1 model names no revision, and uses the current one."""
    labels: list[str]
    rules: list[Rule]
    boilerplate: Boilerplate
    """What is taken out of a text before it is encoded."""
    tokenizer: Tokenizer = field(default=CURRENT_TOKENIZER, kw_only=True)
    text_fields: Sequence[TextField] = field(default=(), kw_only=True)
    """For a project's model: the fields of a task that are joined into its text."""
    kind: ClassVar[str]

    @property
    def input_schema(self) -> InputSchema:
        return InputSchema(self.text_fields)

    def predict(
        self,
        documents: object,
        cache: EncodingCache | None = None,
        progress: Progress = silent,
    ) -> list[Prediction]:
        """Return a prediction for each document.

        Args:
            documents: A `Corpus`, or anything that `read_rows` accepts.
            cache: Without one, nothing stays on disk.
            progress: Called as texts are encoded.
        """
        if not isinstance(documents, Corpus):
            documents = self.input_schema.build_corpus(read_rows(documents))
        if not len(documents):
            return []
        with TemporaryDirectory() if cache is None else nullcontext("") as folder:
            cache = cache or EncodingCache(Path(folder), self.encoder)
            return self.judge(self.reading(documents, cache, progress))

    def chances(self, documents: Documents) -> dict[str, Floats]:
        """For each label that whole documents can have, its probability in each."""
        return {}

    def reading(
        self, corpus: Corpus, cache: EncodingCache, progress: Progress = silent
    ) -> Documents:
        corpus = corpus.with_tokenizer(self.tokenizer)
        return Documents.read_like(corpus, cache, self.boilerplate, progress)

    def readings(self, documents: Documents) -> list[Reading]:
        """The slow part of `judge`."""
        return [Reading("vectors", self.encoder, documents.content)]

    @abstractmethod
    def judge(self, documents: Documents) -> list[Prediction]: ...

    @abstractmethod
    def own_state(self) -> State:
        """JSON values and arrays, for the fields that a subclass adds."""

    def state(self) -> State:
        """That from which, with its rules, `TaskKind.restore` makes the model."""
        values, arrays = self.own_state()
        repeated = np.array(sorted(self.boilerplate.repeated), np.int64)
        encoder, revision = split_revision(self.encoder)
        common = {
            "kind": self.kind,
            "encoder": encoder,
            "encoder_revision": revision,
            "labels": self.labels,
        }
        return common | values, arrays | {"boilerplate": repeated}


class Saved(NamedTuple):
    """A model's `state`, and its rules."""

    values: dict[str, Any]
    arrays: Arrays
    rules: list[Rule]

    @property
    def common(self) -> tuple[str, list[str], list[Rule], Boilerplate]:
        """The fields that every model has."""
        boilerplate = Boilerplate(frozenset(self.arrays["boilerplate"].tolist()))
        encoder = join_revision(self.values["encoder"], self.values.get("encoder_revision"))
        return encoder, self.values["labels"], self.rules, boilerplate


class Fit(Protocol):
    """A model together with the documents it was trained on."""

    @property
    def model(self) -> Model: ...

    @property
    def predictions(self) -> list[Prediction]: ...

    @property
    def contradicted(self) -> list[Contradiction]: ...

    @property
    def chances(self) -> dict[str, Floats]:
        """As `Model.chances`, and certain where a person has answered."""

    @property
    def ballots(self) -> list[Ballots]: ...

    def next_documents(self, count: int) -> list[int]:
        """The rows most worth annotating."""

    def reassess(self, asked: Sequence[Rule]) -> list[Suggestion]:
        """Fresh figures for unanswered rules, less those that verdicts have made pointless."""

    def suggest(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]: ...

    def prompted(self, count: int, asked: Sequence[Rule]) -> list[Suggestion]:
        """New rules that annotations call for, which do not wait for room in the queue."""


class TaskKind(ABC):
    name: str
    result_column: str
    needs_places = False
    """Whether it uses where rules match, and not only in which documents."""
    usual_labels: Sequence[str] = ()
    """For a kind whose results name none. Any label of a rule then means the first of these."""

    measure: Measure = "f1"

    def tally(self, result: Any, annotation: Any, text: str) -> tuple[float, float, float]:
        """How much of a result is right, how much it says, and how much the annotation does."""
        given, wanted = claims(result), claims(annotation)
        return len(given & wanted), len(given), len(wanted)

    def chosen_by(self, options: Options) -> TaskKind:
        """Itself, or the variant that the options ask for."""
        return self

    def readings(self, documents: Documents, options: Options) -> list[Reading]:
        """The slow part of `fit`. Each has a text for every row."""
        return [documents.encoding]

    def agree(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> tuple[Supervision, list[str]]:
        """With one annotation for each row that people dispute, and a remark on who is reliable."""
        disputed = sum(map(is_disputed, supervision.opinions.values()))
        if not disputed:
            return supervision, []
        voted = self.apply_rules(documents, replace(supervision, annotations={}), options)
        by_rules = {row: voted[row].result for row in supervision.opinions if voted[row].result}
        found = find_consensus(supervision.opinions, by_rules, len(supervision.labels))
        shares = ", ".join(f"{who} {share:.0%}" for who, share in found.reliability.items())
        return replace(supervision, annotations={**supervision.annotations, **found.results}), [
            f"Documents that annotators disagree on: {disputed:,}. Estimated reliability: {shares}."
        ]

    @abstractmethod
    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        """The result that a filled cell of a file holds, if any. Raises DataError for a bad one."""

    @abstractmethod
    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        """Results from the denoised votes alone, with no model."""

    @abstractmethod
    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> Fit: ...

    @abstractmethod
    def restore(self, saved: Saved) -> Model: ...
