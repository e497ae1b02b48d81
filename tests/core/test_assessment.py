import json

import numpy as np
import pytest

from regal_core.assess.advice import Step, Unannotated, advise
from regal_core.assess.assessment import Circumstances, assess
from regal_core.assess.estimate import Estimator
from regal_core.assess.explanation import explain
from regal_core.assess.findings import Figure
from regal_core.assess.held_out import hold_out
from regal_core.corpus.corpus import Corpus
from regal_core.documents import Documents
from regal_core.inputs import read_inputs
from regal_core.kinds import find_kind
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.rules.rules_file import parse_rules
from support import EXAMPLES, LABELS, SEEDS_FILE, TEXTS, TOPICS, choice, regal


@pytest.fixture(scope="module")
def outcome(tickets, seeds):
    return run_round(tickets, Supervision(LABELS, seeds, dict(enumerate(TOPICS[:150]))))


@pytest.fixture(scope="module")
def found(tickets, outcome):
    return assess(tickets, outcome)


def tallies(is_right):
    return np.column_stack([is_right, np.ones((len(is_right), 2))])


@pytest.mark.parametrize("overconfidence", [0, 0.1])
def test_the_interval_holds_nine_times_in_ten_though_hard_rows_were_preferred(overconfidence):
    random = np.random.default_rng(0)
    scores = 0.4 + 0.6 * random.beta(3, 0.7, 20_000)
    is_right = random.random(len(scores)) < scores - overconfidence
    appeal = np.where(scores < np.quantile(scores, 0.15), 5, 1)
    held = []
    for _ in range(200):
        rows = random.choice(len(scores), 150, p=appeal / appeal.sum())
        low, high = Estimator(scores[rows], scores).overall(tallies(is_right[rows])).interval
        held.append(low <= is_right.mean() <= high)
    assert 0.85 <= np.mean(held) <= 0.96


def test_the_figure_is_near_the_truth_and_each_label_has_one(outcome, found):
    pairs = list(zip(outcome.predictions, TOPICS, strict=True))[150:]
    low, high = found.quality.interval
    assert low < np.mean([item.result == topic for item, topic in pairs]) < high < low + 0.12
    assert all(item.f1.interval[0] < item.f1.value < item.f1.interval[1] for item in found.labels)
    assert sum(count for _, _, count in found.confusion) == found.blind_annotations == 150
    assert sum(item.documents for item in found.labels) == len(TEXTS)


def test_prefilled_annotations_are_counted_and_never_scored(tickets, outcome):
    prefills = {row: "unchanged" if row % 5 else "changed" for row in range(125)}
    found = assess(tickets, outcome, Circumstances(prefills))
    assert (found.quality, sorted(found.held_out)) == (None, list(range(125, 150)))
    assert "25 annotations made without a prefill, of the 30 needed" in found.headline
    assert found.on_prefills == "100 of 125 prefills (80%) were left unchanged."


def test_annotations_of_the_least_sure_documents_alone_give_no_figure():
    scores = np.linspace(0.3, 1, 1000)
    assert Estimator(scores[:100], scores).unseen_share == pytest.approx(0.85)


def test_a_near_duplicate_does_not_teach_its_twin(encodings, seeds):
    twins = [
        f"My parcel number {n} has not been delivered, where is the courier?" for n in range(20)
    ]
    documents = Documents(Corpus(twins + TEXTS), encodings)
    said = Supervision(LABELS, seeds, dict.fromkeys(range(20), "Account"))
    held = hold_out(documents, run_round(documents, said)).rows
    assert {item.result for item in held.values()} == {"Delivery"}


def test_flipped_annotations_lead_the_suspects(tickets, seeds):
    annotations = dict(enumerate(TOPICS[:200]))
    for row in range(10):
        annotations[row] = LABELS[LABELS.index(TOPICS[row]) - 1]
    suspects = assess(tickets, run_round(tickets, Supervision(LABELS, seeds, annotations))).suspects
    assert len(suspects) >= 5
    assert [item.id < 10 for item in suspects[:5]] == [True] * 5
    assert suspects[0].annotated == annotations[suspects[0].id] != suspects[0].predicted


def test_rule_figures_count_by_hand(encodings):
    texts = ["red apple", "red car", "red wagon wheel", "green apple", "fast car", "nothing"]
    rules = parse_rules("red => Fruit\napple => Fruit\ncar => Cars\nwheel => Cars\nwagon => Cars")
    documents = Documents(Corpus(texts), encodings)
    said = Supervision(["Cars", "Fruit"], rules, {0: "Fruit", 2: "Cars"})
    found = assess(documents, run_round(documents, said))
    by_query = {item.query: item for item in found.rules}
    red, apple, car = by_query["red"], by_query["apple"], by_query["car"]
    assert (red.coverage, red.overlap, round(red.conflict, 2)) == (0.5, 1, 0.67)
    assert (red.agreeing, red.annotated, red.sole) == (1, 2, 0)
    assert (apple.overlap, apple.conflict, apple.sole, apple.precision) == (0.5, 0, 1, 1)
    assert (car.sole, car.decisive, by_query["wheel"].precision) == (1, 1, 1)
    assert red.weight < apple.weight
    assert found.conflicts == [1]


@pytest.mark.parametrize(
    ("name", "kind"), [("feedback", "multilabel"), ("recipes", "spans"), ("notices", "answers")]
)
def test_every_kind_is_assessed(encodings, name, kind):
    path = EXAMPLES / f"{name}.jsonl"
    inputs = read_inputs(path, [path.with_suffix(".rules")], kind=kind)
    truth = dict(enumerate(list(record.values())[-1] for record in inputs.table.records))
    documents = Documents(inputs.corpus, encodings)
    said = Supervision(
        inputs.supervision.labels, inputs.supervision.rules, {n: truth[n] for n in range(40)}
    )
    outcome = run_round(documents, said, kind=kind)
    found, task = assess(documents, outcome), find_kind(kind)
    rest = [
        task.tally(outcome.predictions[n].result, truth[n], inputs.corpus.texts[n]) for n in truth
    ]
    hits, given, wanted = np.sum(rest[40:], axis=0)
    assert found.measure == "f1"
    assert found.quality.value == pytest.approx(2 * hits / (given + wanted), abs=0.12)
    assert len(found.rules) == len(inputs.supervision.rules)


def test_advice_follows_the_state_of_the_work(found):
    def advice(suggestions=0, curve=(), **changes):
        return advise(found.model_copy(update=changes), suggestions, curve).split()[:2]

    fair = Figure(value=0.85, interval=(0.81, 0.89))
    bare = [found.labels[0].model_copy(update={"rules": 0, "annotated": 0})]
    assert advice(labels=bare, annotations=20) == ["Add", "keywords"]
    assert advice(novel=[1, 2, 3]) == ["Look", "at"]
    assert advice(5, quality=fair) == ["Review", "rules:"]
    assert advice(quality=None, blind_annotations=10) == ["Annotate", "documents:"]
    assert advice(quality=fair, curve=[Step(60, 0.7)]) == ["Annotate", "documents,"]
    assert advice(quality=fair, curve=[Step(60, 0.85)]) == ["Stop:", "the"]


@pytest.mark.parametrize(
    ("blind_count", "unannotated", "expected"),
    [
        (12, Unannotated(500, 50), "a figure needs 18 more"),
        (200, None, "about 20 rows chosen at random"),
        (200, Unannotated(500, 50), "about 20 of the tasks that open without a prefill"),
        (200, Unannotated(500, 0), 'raise "audit_share"'),
        (12, Unannotated(500, 3), 'raise "audit_share"'),
        (12, Unannotated(5, 5), "too few for a figure"),
        (12, Unannotated(0, 0), "Every task has an annotation"),
    ],
)
def test_advice_without_a_figure_can_be_followed(found, blind_count, unannotated, expected):
    assessment = found.model_copy(update={"quality": None, "blind_annotations": blind_count})
    assert expected in advise(assessment, 0, [], unannotated)


def test_an_explanation_shows_both_rules_of_a_conflict_and_the_deciding_words(outcome):
    text = "On Monday I saw that the invoice was wrong, and later my parcel came."
    found = explain(outcome.model, text)
    votes = {
        vote.rule.label: (text[slice(*vote.places[0])], vote.prevailed) for vote in found.votes
    }
    is_billing = found.prediction.result == "Billing"
    assert votes == {"Billing": ("invoice", is_billing), "Delivery": ("parcel", not is_billing)}
    assert "the rules disagree, 1 for and 1 against" in found.reason
    assert votes[found.prediction.result][0] in [text[start:end] for start, end in found.snippets]


def test_the_command_reads_prefills_from_an_export(tmp_path):
    tasks = [{"data": {"text": text}, "annotations": []} for text in TEXTS]
    for row in range(80):
        origin = "manual" if row < 50 else "prediction"
        tasks[row]["annotations"] = [{"result": [choice("label", TOPICS[row], origin=origin)]}]
    (path := tmp_path / "export.json").write_text(json.dumps(tasks))
    found = json.loads(regal("assess", path, "--rules", SEEDS_FILE, "--json").stdout)
    assert found["interval"][0] < found["accuracy"] < found["interval"][1]
    assert (found["blind_annotations"], found["prefills"]) == (50, {"shown": 30, "unchanged": 30})


def test_with_no_annotation_the_command_gives_no_figure():
    done = regal("assess", EXAMPLES / "tickets.jsonl", "--rules", SEEDS_FILE, "--json")
    found = json.loads(done.stdout)
    assert (found["accuracy"], found["interval"], len(found["rules"])) == (None, None, 12)
