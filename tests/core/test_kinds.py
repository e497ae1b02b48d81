"""Multi-label, spans, answers and several at once, on the shipped examples."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from regal_core.assess.metrics import answer_figures, micro_figures
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.errors import DataError, NothingToLearnError, RegalError
from regal_core.inputs import read_inputs
from regal_core.kinds import KINDS
from regal_core.kinds.answers import Answering, Question
from regal_core.kinds.protocol import Supervision
from regal_core.kinds.several import Part, Several
from regal_core.round import apply_rules, run_round
from regal_core.rules.rules_file import parse_rules
from regal_core.saved_model import load_model, save_model
from support import EXAMPLES, LABELS, TEXTS

KINDS_OF = {"feedback": "multilabel", "recipes": "spans", "hotels": "spans", "notices": "answers"}


class Example:
    def __init__(self, name, folder):
        self.kind = KINDS_OF[name]
        inputs = read_inputs(
            EXAMPLES / f"{name}.jsonl", [EXAMPLES / f"{name}.rules"], kind=self.kind
        )
        self.documents, self.supervision = Documents(inputs.corpus, folder), inputs.supervision
        self.truth = [list(record.values())[-1] for record in inputs.table.records]

    def run(self, rules="", annotated=0, seeds=True, **options):
        given = [*self.supervision.rules] * seeds + parse_rules(rules)
        said = replace(
            self.supervision, rules=given, annotations=dict(enumerate(self.truth[:annotated]))
        )
        return run_round(self.documents, said, kind=self.kind, **options)

    def f1(self, predictions):
        """On rows that no test annotates."""
        results, truth = [item.result for item in predictions[60:]], self.truth[60:]
        if self.kind == "answers":
            return answer_figures(results, truth, self.documents.corpus.texts[60:])["f1"]
        return micro_figures(results, truth)["f1"]

    def marks(self, outcome, text, **fields):
        [found] = outcome.model.predict(Corpus([text], [fields]), self.documents.cache)
        return [(text[span["start"] : span["end"]], span.get("label")) for span in found.result]


@pytest.fixture(scope="module")
def example(encodings):
    return cache(lambda name: Example(name, encodings))


@pytest.mark.parametrize("name", KINDS_OF)
def test_the_model_goes_beyond_the_rules_and_is_saved_whole(name, example, tmp_path):
    own = example(name)
    outcome = own.run(annotated=60, suggestions=3, to_annotate=5)
    alone = apply_rules(own.documents, own.supervision, kind=own.kind)
    assert own.f1(outcome.predictions) > own.f1(alone) + 0.05
    assert {item.source for item in outcome.predictions[:60]} == {"human"}
    assert micro_figures([p.result for p in outcome.predictions[:60]], own.truth[:60])["f1"] == 1
    assert len(outcome.to_annotate) == 5
    assert min(outcome.to_annotate) >= 60

    save_model(outcome.model, tmp_path)
    unread = own.documents.corpus.select(range(60, 80))
    again = load_model(tmp_path).predict(unread, own.documents.cache)
    assert [p.result for p in again] == [p.result for p in outcome.predictions[60:80]]
    assert load_model(tmp_path).predict(Corpus([" "]), own.documents.cache)[0].source == "none"


def test_rules_alone_teach_spans_that_they_do_not_match_and_add_to_annotations(example):
    recipes = example("recipes")
    alone = recipes.f1(apply_rules(recipes.documents, recipes.supervision, kind="spans"))
    by_rules, by_people, both = (
        recipes.f1(recipes.run(annotated=count, seeds=seeds).predictions)
        for count, seeds in ((0, True), (10, False), (10, True))
    )
    assert by_rules > alone + 0.05
    assert both > max(by_rules, by_people)


def test_offsets_hold_after_emoji_and_far_into_a_long_text(example):
    recipes = example("recipes")
    text = "👍🏽\r\n" + "That is all there is to say. " * 200 + "Melt the butter for 5 minutes."
    assert recipes.marks(recipes.run(), text)[-2:] == [
        ("butter", "Ingredient"),
        ("5 minutes", "Time"),
    ]


def test_a_marked_span_is_suggested_first_and_a_context_follows(example):
    recipes = example("recipes")
    row, text = next((n, t) for n, t in enumerate(recipes.documents.corpus.texts) if "sugar" in t)
    start = text.index("sugar")
    said = {row: [{"start": start, "end": start + 5, "label": "Ingredient"}]}
    supervision = replace(recipes.supervision, annotations=said)
    found = [
        str(s.rule)
        for s in run_round(recipes.documents, supervision, kind="spans", suggestions=9).suggestions
    ]
    assert found[0] == "sugar => Ingredient"
    assert any(rule.startswith("context:") for rule in found)


def test_spans_obey_votes_against_and_rules_that_are_always_right(example):
    recipes = example("recipes")
    rules = '"butter dish" => NOT Ingredient\nalways: /(?<=No)\\d+/ => Tool'
    rules += "\nalways: /Wait.*done/ => Time"
    long = "Wait. " + "And wait. " * 30 + "It is done"
    found = recipes.marks(recipes.run(rules), f"Put the butter dish by No12. {long}")
    assert ("12", "Tool") in found
    assert found[-1] == (long, "Time")
    assert not [words for words, label in found if label == "Ingredient" and "butter" in words]


def test_an_accepted_rule_labels_matches_that_the_tagger_has_never_seen_the_like_of(example):
    recipes = example("recipes")
    outcome = recipes.run('/\\S+@\\S+\\w/ => Tool\n"on the other hand" => Tool', annotated=40)
    found = recipes.marks(outcome, "Write to a.b@example.com. On the other hand, do not.")
    assert found == [("a.b@example.com", "Tool"), ("On the other hand", "Tool")]


def test_a_term_that_is_also_a_stop_word_marks_only_the_abbreviation(example):
    recipes = example("recipes")
    found = recipes.marks(recipes.run("IT => Tool"), "Put it in the IT and leave it.")
    assert "it" not in dict(found)


def test_spans_need_a_term_or_an_annotation(example):
    with pytest.raises(NothingToLearnError, match="a few terms"):
        example("recipes").run(seeds=False)


def test_annotations_teach_which_answer_is_wanted(encodings):
    days = range(1, 25)
    texts = [f"Ordered on {day} May and delivered on {day + 3} May." for day in days]
    documents, kind = Documents(Corpus(texts), encodings), Answering(Question("What is the date?"))
    rules = parse_rules(
        "/(?<=delivered on )\\d+ May/ => answer\n/(?<=Ordered on )\\d+ May/ => answer"
    )
    for word, length in (("delivered on ", -1), ("Ordered on ", None)):
        wanted = [
            [{"start": t.index(word) + len(word), "end": len(t) - 1 if length else t.index(" and")}]
            for t in texts
        ]
        said = Supervision(["answer"], rules, dict(enumerate(wanted[:12])))
        assert [p.result for p in run_round(documents, said, kind=kind).predictions] == wanted


def test_a_query_finds_the_passage_and_a_program_the_answer(tmp_path):
    (tmp_path / "data.txt").write_text("It closed in 1990. It was founded in 1950.")
    (tmp_path / "year.tal").write_text(
        '@Sentence\nPassages::"founded"\nyear() <- Y:#regex("\\d{4}") {Answer:=Y; Label:="Year";}'
    )
    inputs = read_inputs(tmp_path / "data.txt", [tmp_path / "year.tal"], kind="answers")
    [found] = apply_rules(Documents(inputs.corpus, tmp_path), inputs.supervision, kind="answers")
    assert found.result == [{"start": 37, "end": 41}]


def test_an_answer_that_a_certain_rule_bars_is_never_given(encodings):
    documents = Documents(Corpus(["The cleaners will empty the fridge."]), encodings)
    said = Supervision(["answer"], parse_rules("always: cleaners => NOT answer"))
    [found] = run_round(documents, said, kind=Answering(Question("Who empties it?"))).predictions
    assert all(span["start"] >= 12 or span["end"] <= 4 for span in found.result)


def test_the_english_reader_refuses_another_language(encodings):
    documents = Documents(Corpus(["会议将于三月四日在北京举行。"]), encodings)
    with pytest.raises(RegalError, match="REGAL_READER"):
        run_round(documents, Supervision(["answer"]), kind=Answering(Question("在哪里？")))


def test_a_vote_against_a_term_gives_it_no_other_label(example):
    recipes = example("recipes")
    found = recipes.marks(recipes.run("saucepan => NOT Tool"), "Heat the milk in a saucepan.")
    assert found == [("milk", "Ingredient")]


def test_a_question_is_needed(tickets):
    with pytest.raises(DataError, match="--question"):
        run_round(tickets, Supervision(["answer"]), kind="answers")


def test_labels_obey_votes_against(example, tickets, seeds):
    feedback = example("feedback")
    rows = feedback.documents.matcher.rows(parse_rules("crash* => Crash")[0].query)
    found = feedback.run("always: crash* => NOT Crash").predictions
    assert not any("Crash" in found[row].result for row in rows)

    alone = feedback.run("crash* => NOT Crash", seeds=False).predictions
    assert np.mean(["Crash" in alone[row].result for row in rows]) < 0.1

    [against] = parse_rules("courier => NOT Delivery")
    rows = tickets.matcher.rows(against.query)
    before, after = (
        np.mean([outcome.predictions[row].result == "Delivery" for row in rows])
        for outcome in (
            run_round(tickets, Supervision(LABELS, r)) for r in (seeds, [*seeds, against])
        )
    )
    assert after < 0.35 < 0.8 < before


def test_a_taxonomy_gives_the_narrowest_label_and_learns_the_broader(example):
    feedback = example("feedback")
    rules = [
        replace(rule, label=f"Fault > {rule.label}")
        for rule in feedback.supervision.rules
        if rule.label in ("Crash", "Login")
    ]
    said = Supervision(["Fault", "Fault > Crash", "Fault > Login"], rules)
    model = run_round(feedback.documents, said, kind="multilabel").model
    texts = Corpus(["It crashes every time I open it", "Lovely colours"])
    assert [p.result for p in model.predict(texts, feedback.documents.cache)] == [
        ["Fault > Crash"],
        [],
    ]
    assert model.probabilities(texts, feedback.documents.cache)[0, 0] > 0.5


def test_several_tasks_are_learned_apart_each_on_its_own_text(encodings, seeds, tmp_path):
    fields = [{"body": text} for text in TEXTS[:150]]
    documents = Documents(Corpus([f"Hello\n\n{text}" for text in TEXTS[:150]], fields), encodings)
    parts = [
        Part("topic", KINDS["classification"], LABELS),
        Part("things", KINDS["spans"], ["Thing"], "body"),
        Part("unused", KINDS["spans"], ["Person"], "body"),
    ]
    said = Supervision([*LABELS, "Thing", "Person"], seeds + parse_rules("always: parcel => Thing"))
    outcome = run_round(documents, said, kind=Several(parts), suggestions=6)
    alone = run_round(documents, Supervision(LABELS, seeds))
    assert [p.result["topic"] for p in outcome.predictions] == [p.result for p in alone.predictions]
    row = next(n for n, text in enumerate(TEXTS) if "parcel " in text)
    assert TEXTS[row].index("parcel") in [
        s["start"] for s in outcome.predictions[row].result["things"]
    ]
    assert {"Thing"} < {item.rule.label for item in outcome.suggestions}

    save_model(outcome.model, tmp_path)
    again = load_model(tmp_path).predict(documents.corpus, documents.cache)
    assert [p.result for p in again] == [p.result for p in outcome.predictions]
