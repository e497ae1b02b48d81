"""Labelled stretches of each document: entities, or aspects with their sentiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from regal_core.arrays import Floats, softmax
from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.stop_words import is_filler, stop_words
from regal_core.denoise.span_votes import Marked, RuleWeights, SpanVotes, apart
from regal_core.documents import Documents
from regal_core.errors import NothingToLearnError
from regal_core.kinds.length_limit import check_text_lengths
from regal_core.kinds.protocol import (
    NO_PREDICTION,
    Model,
    Prediction,
    Saved,
    State,
    Supervision,
    TaskKind,
)
from regal_core.kinds.span_results import SpanFit, by_row, read_places, with_annotations
from regal_core.labels import is_within, narrowest
from regal_core.learn.span_calibration import SpanCalibration
from regal_core.learn.span_decoding import DecodedSpans
from regal_core.learn.span_evidence import SpanEvidence, means_fillers, supporting
from regal_core.learn.tagging import tag, with_matches
from regal_core.options import Options
from regal_core.readings import Reading
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule, settle
from regal_core.rules.tal.runner import ProgramTerm

if TYPE_CHECKING:
    from regal_core.learn.tagger import Tagger

Place = tuple[int, int]

_TIE = 0.05


@dataclass(frozen=True)
class SpanModel(Model):
    classes: list[str]
    """The labels that it can give."""
    stops: frozenset[str]
    means_fillers: bool
    weights: RuleWeights
    tagger: Tagger
    shift: float
    calibration: SpanCalibration | None
    """None in a model that was saved without one, which keeps its scores and sources."""
    kind = "spans"

    def readings(self, documents: Documents) -> list[Reading]:
        check_text_lengths(documents.corpus)
        return [Reading("tokens", self.encoder, documents.corpus)]

    def judge(self, documents: Documents) -> list[Prediction]:
        check_text_lengths(documents.corpus)
        if not documents.corpus.has_text.any():
            return [NO_PREDICTION] * len(documents.corpus)
        documents.token_states.fill(documents.progress)
        known = self.rules, self.classes, self.weights, self.stops, self.means_fillers
        evidence = SpanEvidence.gather(documents.matcher, *known)
        return self.build_predictions(documents, self.decode_spans(documents, evidence))

    def decode_spans(self, documents: Documents, evidence: SpanEvidence) -> DecodedSpans:
        tagged, coverage = tag(documents, self.tagger, evidence, self.shift)
        return DecodedSpans(evidence, with_matches(tagged, evidence, self.tagger.longest), coverage)

    def build_predictions(self, documents: Documents, decoded: DecodedSpans) -> list[Prediction]:
        if self.calibration:
            scores = self.calibration.score_rows(decoded)
            is_voted = decoded.find_fully_voted_rows()
        else:
            scores, is_voted = decoded.confidences, decoded.find_partly_voted_rows()
        labels = [self.classes[n] for n in decoded.chosen_classes.tolist()]
        results = by_row(documents.corpus.index, decoded.chosen.spans, labels)
        return [
            Prediction(result, score, "rules" if is_voted[row] else "model")
            if documents.corpus.has_text[row]
            else NO_PREDICTION
            for row, (result, score) in enumerate(zip(results, scores.tolist(), strict=True))
        ]

    def own_state(self) -> State:
        values = {
            "classes": self.classes,
            "stops": sorted(self.stops),
            "shift": self.shift,
            "means_fillers": self.means_fillers,
            "calibration": self.calibration and self.calibration.to_state(),
        }
        network = {f"tagger.{name}": v.numpy() for name, v in self.tagger.state_dict().items()}
        return values, network | vars(self.weights)


@dataclass(frozen=True)
class TaggerFit(SpanFit):
    confidences: Floats
    """As `DecodedSpans.confidences`. Unlike a score, it does not fall with the row's length."""


class SpanLabelling(TaskKind):
    name = result_column = SpanModel.kind
    needs_places = True

    def read_annotation(self, value: object, text: str, label_of: Callable[[str], str]) -> Any:
        return read_places(value, text, label_of, self.result_column)

    def readings(self, documents: Documents, options: Options) -> list[Reading]:
        check_text_lengths(documents.corpus)
        return [Reading("tokens", documents.cache.encoder, documents.corpus)]

    def apply_rules(
        self, documents: Documents, supervision: Supervision, options: Options
    ) -> list[Prediction]:
        """Of overlapping places: one of a rule that is always right, the longest, the first."""
        matcher, index, rules = documents.matcher, documents.corpus.index, settle(supervision.rules)
        classes = _classes(supervision) or [""]
        votes = SpanVotes.cast(matcher, supporting(rules), classes)
        weights = votes.weigh(index, Marked.of(index, supervision.annotations, classes))
        evidence = SpanEvidence.gather(matcher, rules, classes, weights, frozenset(), True)
        votes, strengths = evidence.votes, evidence.strengths
        is_certain = votes.certain.sum(axis=1) > 0
        voters = np.where(is_certain[:, None], votes.certain, votes.matches @ votes.own)
        shares = softmax(np.where(voters > 0, strengths, -99)) * ~evidence.barred
        second, best = np.sort(np.pad(shares, ((0, 0), (1, 0))), axis=1)[:, -2:].T
        starts, ends = votes.spans.offsets(index)
        order = np.lexsort((starts - ends, ~is_certain))
        is_decided = (best - second > _TIE) & bool(classes[0])
        chosen = apart(votes.spans.starts, votes.spans.ends, order[is_decided[order]])

        scores = np.ones(len(index))
        np.minimum.at(scores, index.row_of[votes.firsts[chosen]], best[chosen])
        labels = [classes[n] for n in shares[chosen].argmax(axis=1).tolist()]
        results = zip(
            by_row(index, votes.spans[chosen], labels), scores.round(4).tolist(), strict=True
        )
        found = [
            Prediction(spans, score, "rules") if spans else NO_PREDICTION
            for spans, score in results
        ]
        return with_annotations(found, supervision.annotations)

    def fit(self, documents: Documents, supervision: Supervision, options: Options) -> SpanFit:
        from regal_core.learn.tagger_training import TaggerTraining

        check_text_lengths(documents.corpus)
        matcher, index, rules = documents.matcher, documents.corpus.index, settle(supervision.rules)
        classes = _classes(supervision)
        votes = SpanVotes.cast(matcher, supporting(rules), classes)
        marked = Marked.of(index, supervision.annotations, classes)
        if not classes or not (len(votes.spans) or len(marked.spans)):
            raise NothingToLearnError(
                "No span has a label yet. Give a few terms for each label, or annotate a document."
            )
        documents.token_states.fill(documents.progress)
        documents.progress("Training", 0, 1)
        stops, weights = stop_words(index, documents.is_english), votes.weigh(index, marked)
        takes_fillers = means_fillers(votes, matcher, is_filler(index, stops))
        evidence = SpanEvidence.gather(matcher, rules, classes, weights, stops, takes_fillers)
        tagger, shift = TaggerTraining(documents, evidence, marked).run()
        common = documents.cache.encoder, list(supervision.labels), rules, Boilerplate(frozenset())
        model = SpanModel(*common, classes, stops, takes_fillers, weights, tagger, shift, None)
        decoded = model.decode_spans(documents, evidence)
        label_count = len(narrowest(list(supervision.labels)))
        calibration = SpanCalibration.estimate(decoded, marked, label_count)
        model = replace(model, calibration=calibration)
        predictions = model.build_predictions(documents, decoded)
        predictions = with_annotations(predictions, supervision.annotations)
        return TaggerFit(
            model,
            predictions,
            documents,
            classes,
            rules,
            marked,
            decoded.beliefs,
            decoded.confidences,
        )

    def restore(self, saved: Saved) -> SpanModel:
        import torch

        from regal_core.learn.tagger import Tagger

        classes = saved.values["classes"]
        tagger = Tagger(
            len(saved.arrays["tagger.centre"]), len(classes), len(saved.arrays["tagger.by_length"])
        )
        tagger.load_state_dict(
            {n: torch.tensor(saved.arrays[f"tagger.{n}"]) for n in tagger.state_dict()}
        )
        calibration_state = saved.values.get("calibration")
        return SpanModel(
            *saved.common,
            classes,
            frozenset(saved.values["stops"]),
            saved.values["means_fillers"],
            RuleWeights(saved.arrays["trust"], saved.arrays["say"]),
            tagger,
            saved.values["shift"],
            SpanCalibration.from_state(calibration_state) if calibration_state else None,
        )


def _classes(supervision: Supervision) -> list[str]:
    """The narrowest labels that a rule or an annotation has given."""
    given = {rule.label for rule in supporting(supervision.rules)}
    given.update(span["label"] for spans in supervision.annotations.values() for span in spans)
    labels = list(supervision.labels)
    # Where one label covers all the others, a span has it even if nobody says so.
    given.update(name for name in labels[:1] if all(is_within(label, name) for label in labels))
    return narrowest([label for label in labels if label in given])


def add_attributes(
    predictions: Sequence[Prediction], rules: Sequence[Rule], matcher: Matcher
) -> None:
    """Give each span that a program marked the values of that program's variables."""
    found: dict[tuple[int, Place, str], dict[str, str]] = {}
    for rule in rules:
        if rule.accepted and isinstance(rule.query, ProgramTerm):
            for row, place, attributes in rule.query.placed_results(matcher):
                found.setdefault((row, place, rule.label), attributes)
    for row, prediction in enumerate(predictions):
        for span in prediction.result if prediction.source in ("rules", "model") else ():
            span["attributes"] = found.get((row, (span["start"], span["end"]), span["label"]), {})
