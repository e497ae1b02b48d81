"""The rules that an annotator makes by highlighting phrases in a document."""

from contextlib import suppress
from typing import Any

from regal_backend.studio.label_config import LabelConfig
from regal_core.claims import label_names
from regal_core.corpus.annotations import Json, get_result_items, is_our_result
from regal_core.corpus.result_items import parse_values
from regal_core.corpus.tokens import token_spans
from regal_core.errors import RuleError
from regal_core.labels import find_label
from regal_core.rules.query_parser import literal
from regal_core.rules.rule import Rule


def read_highlighted_rules(
    annotation: Json, config: LabelConfig, results: dict[str, Any], text: str
) -> list[Rule]:
    """A highlight is for its own label or, if that is not one of ours, for the only one chosen."""
    evidence = config.evidence
    if evidence is None:
        return []
    # The evidence that we showed is copied into the annotation, and keeps its id even if changed.
    items = [item for item in get_result_items(annotation) if not is_our_result(item)]
    spans = evidence.annotation(parse_values(items).get(evidence.name, []))
    marked = {control.name for control in config.markings}
    chosen = [n for name in results.keys() - marked for n in label_names(results[name])]
    rules = []
    for span in spans:
        label = find_label(span["label"], config.labels) or (
            chosen[0] if len(chosen) == 1 and span["label"] in evidence.stored else None
        )
        with suppress(RuleError):
            rules += [Rule.of(literal(_whole_words(text, span)), label)] if label else []
    return rules


def _whole_words(text: str, span: Json) -> str:
    """A drag that stops inside a word means that word, and not a comma that it ran over."""
    tokens = [(a, b) for a, b in token_spans(text) if b > span["start"] and a < span["end"]]
    while len(tokens) > 1 and text[slice(*tokens[-1])] in ".,;:":
        tokens.pop()
    return text[tokens[0][0] : tokens[-1][1]] if tokens else ""
