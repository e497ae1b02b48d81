"""The tasks of the rules project, as a reviewer sees them."""

import math
from collections.abc import Mapping, Sequence
from html import escape

from regal_backend.review import box, previews
from regal_backend.review.answers import ACCEPT, CLOSING_RESULT_ID, REJECT, UNSURE, VERDICTS, Kind
from regal_backend.review.card_state import FORMAT, CardState
from regal_backend.review.entries import Subject
from regal_backend.review.lifecycle import Decision
from regal_backend.review.verdicts import Mistake
from regal_core.corpus.annotations import Json
from regal_core.rules.matcher import Matcher
from regal_core.rules.rule import Rule
from regal_core.rules.rules_file import header
from regal_core.rules.source import Source
from regal_core.suggest.proposer import Suggestion

VERSION = "queue order"
"""Each card has one prediction under this version. The stream shows the lowest score first."""
DATA_KEYS = """title stats rule label kind examples labels decision origin format verdict author
    date query figures""".split()  # noqa: SIM905
MISTAKE_SCORE = 0.0
BLANK_SCORE = 0.98
POINTLESS_SCORE = 0.99
WITHDRAWAL_HELP = "To withdraw it, choose Unsure and update."

_MISTAKE_TITLE = "This needs fixing"
_LONGEST_TITLE = 120
_LONGEST_DECISION = 1000
WRITING_HELP = (
    "<p>Separate words or phrases with commas: <code>refund, money back, charged twice</code></p>"
    "<p>Or write a query: <code>battery NEAR/5 (dead OR drain*) AND NOT &quot;works well&quot;"
    "</code></p><p>Or paste a TAL program.</p><p>Or make a dictionary: write "
    "<b>dictionary: parts</b> and then one term a line. Queries use it as <b>dict:parts</b>.</p>"
    "<p>With nothing to add, press Skip in the label stream to look for new suggestions. "
    "If none come, no rule is worth asking about, and annotating documents will teach more.</p>"
)


def suggestion_score(suggestion: Suggestion) -> float:
    return round(0.9 / (1 + math.log1p(max(0, suggestion.worth))), 3)


def suggestion_card(
    suggestion: Suggestion, matcher: Matcher, labels: Sequence[str], is_sample: bool = False
) -> Json:
    rule, rows = suggestion.rule, suggestion.rows
    stats = (
        f"Matches {len(rows):,} of {previews.corpus_size(matcher, is_sample)}, "
        f"{suggestion.uncovered:,} of them not covered by any rule yet. "
        f"Estimated precision {suggestion.precision:.0%}."
    )
    data = _about("suggestion", rule, stats, labels)
    data["examples"] = previews.examples(rule.query, rows, matcher)
    return _card(data, suggestion_score(suggestion))


def blank_card(labels: Sequence[str]) -> Json:
    stats = "Type words that give a document away, pick their label, and submit."
    data = _data("blank", "Write a rule", stats, "", "", labels)
    return _card(data | {"examples": WRITING_HELP, "verdict": ACCEPT}, BLANK_SCORE)


def preview_card(decision: Decision, told: str, examples: str, labels: Sequence[str]) -> Json:
    """Shows an author what they wrote. Changed and submitted, it replaces that."""
    answer = decision.answer
    stats = f"{told} Submit to keep it as it is, or change it first. Unsure withdraws it."
    data = _data(
        "preview",
        format_title("preview", list_subjects(decision)),
        stats,
        decision.usable_text,
        answer.label,
        labels,
    )
    shown = {"examples": examples, "verdict": answer.verdict, "origin": answer.key}
    state = CardState(origin_task=answer.card.id, origin_author=answer.author)
    return _card(data | shown, MISTAKE_SCORE) | {"meta": state.to_meta()}


def mistake_card(mistake: Mistake, labels: Sequence[str]) -> Json:
    error, lines = mistake.error, mistake.text.split("\n")
    line, place = lines[min(error.line, len(lines)) - 1], error.column - 1
    before, at, after = line[:place], line[place : place + 1], line[place + 1 :]
    stats = (
        f"Line {error.line}, column {error.column}: {error.reason} "
        "Fix it below and submit, or choose Unsure to drop it."
    )
    data = _data("mistake", _MISTAKE_TITLE, stats, mistake.text, mistake.label, labels)
    pointed = f"<p><code>{escape(before)}<mark>{escape(at or ' ')}</mark>{escape(after)}</code></p>"
    shown = {"examples": pointed, "verdict": mistake.verdict, "origin": mistake.origin}
    return _card(data | shown, MISTAKE_SCORE)


def doubt_card(rule: Rule, reason: str, origin: str, labels: Sequence[str]) -> Json:
    """Brings an accepted rule back, for another verdict."""
    return _card(_about("doubt", rule, reason, labels) | {"origin": origin}, MISTAKE_SCORE)


def imported_card(item: Rule | Source, labels: Sequence[str], origin: str) -> Json:
    """What comes with its verdict, as all from a file does."""
    stats = f"{origin}. {WITHDRAWAL_HELP}"
    if isinstance(item, Rule):
        data = _about("imported", item, stats, labels) | {"verdict": VERDICTS[item.verdict]}
    else:
        data = _data("imported", header(item), stats, box.source_text(item), "", labels)
        data["verdict"] = ACCEPT
    if item.stamp.date:
        data |= {"author": item.stamp.author, "date": item.stamp.date.isoformat()}
    card = _card(data | {"decision": f"{data['verdict']}: {data['title']}"}, POINTLESS_SCORE)
    result = [*_choice("verdict", data["verdict"]), *_create_rule_results(data)]
    return card | {"annotations": [{"result": result, "ground_truth": False}]}


def create_closing_annotation(data: Json) -> Json:
    """Return the annotation that takes the card with this `data` out of the queue.

    Deleting the task instead would break Submit for whoever has it open.
    """
    [verdict] = _choice("verdict", UNSURE)
    result = [verdict | {"id": CLOSING_RESULT_ID}, *_create_rule_results(data)]
    return {"result": result, "ground_truth": False}


def list_subjects(decision: Decision) -> list[Subject]:
    """Return the decision's rules that count, or else its dictionary or program."""
    return [*decision.rules] or [*filter(None, [decision.source])]


def format_title(kind: Kind, subjects: Sequence[Subject]) -> str:
    if kind == "mistake":
        return _MISTAKE_TITLE
    return shorten_title(("You wrote: " if kind == "preview" else "") + format_subjects(subjects))


def format_subjects(subjects: Sequence[Subject]) -> str:
    """Name the rules among `subjects`, or else the sources, or else the invalid lines."""
    names = (
        [previews.title(item) for item in subjects if isinstance(item, Rule)]
        or [header(item) for item in subjects if isinstance(item, Source)]
        or [item.text.partition("\n")[0] for item in subjects]
    )
    return "; ".join(names)


def shorten_title(title: str) -> str:
    return _shortened(title, _LONGEST_TITLE)


def decision_line(decisions: Sequence[Decision], disputes: Mapping[Rule, str]) -> str:
    """An answered task's line in the Data Manager."""
    told = []
    for item in decisions:
        if item.source and item.usable_text and not item.rules:
            verdict = REJECT if item.answer.verdict == REJECT else ACCEPT
            told.append(f"{verdict}: {header(item.source)}")
        for rule in item.rules:
            line = f"{VERDICTS[rule.verdict]}: {previews.title(rule)}"
            is_disputed = rule in disputes
            told.append(
                f"Disputed: {previews.title(rule)} ({disputes[rule]})" if is_disputed else line
            )
    return _shortened("; ".join(dict.fromkeys(told)), _LONGEST_DECISION)


def figures_line(by_query: Mapping[str, str]) -> str:
    lines = (f"{query}: {own}" if len(by_query) > 1 else own for query, own in by_query.items())
    return _shortened("\n".join(lines), _LONGEST_DECISION)


def label_options(labels: Sequence[str]) -> list[Json]:
    return [{"value": label} for label in labels]


def _shortened(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"


def _about(kind: Kind, rule: Rule, stats: str, labels: Sequence[str]) -> Json:
    label = "" if rule.is_open else rule.label
    data = _data(kind, previews.title(rule), stats, box.rule_text(rule), label, labels)
    return data | {"query": rule.text}


def _data(kind: Kind, title: str, stats: str, rule: str, label: str, labels: Sequence[str]) -> Json:
    return dict.fromkeys(DATA_KEYS, "") | {
        "title": shorten_title(title),
        "stats": stats,
        "rule": rule,
        "label": label,
        "kind": kind,
        "labels": label_options(labels),
        "format": FORMAT,
    }


def _card(data: Json, score: float) -> Json:
    is_offered = {"value": data["label"]} in data["labels"]
    prefill = _choice("verdict", data["verdict"]) + _choice("label", data["label"] * is_offered)
    return {
        "data": data,
        "predictions": [{"model_version": VERSION, "score": score, "result": prefill}],
    }


def _create_rule_results(data: Json) -> list[Json]:
    text_area = {"from_name": "rule", "to_name": "stats", "type": "textarea"}
    return [*_choice("label", data["label"]), text_area | {"value": {"text": [data["rule"]]}}]


def _choice(control: str, value: str) -> list[Json]:
    where = {"from_name": control, "to_name": "stats"}
    return [where | {"type": "choices", "value": {"choices": [value]}}] if value else []
