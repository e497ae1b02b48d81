import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_core.corpus.boilerplate import Boilerplate
from regal_core.corpus.corpus import Corpus
from regal_core.corpus.duplicates import duplicate_groups
from regal_core.corpus.index import TokenIndex
from regal_core.corpus.language import is_english
from regal_core.corpus.tokens import tokenize
from regal_core.documents import Documents
from regal_core.kinds.protocol import Supervision
from regal_core.round import run_round
from regal_core.saved_model import load_model, save_model
from support import LABELS, TEXTS, TOPICS, accuracy

NOTICE = "This message about your invoice {n} is confidential and meant for you alone."
WRAPPERS = [
    "Dear Support,\n\n{text}\n\nKind regards,\nCustomer {n}\nPhone 555-{n}",
    "{text}\n\n" + NOTICE,
    "{text}\n\nOn 3 March, Support wrote:\n> Your password was reset.",
    "> Your parcel is on its way.\n\n{text}",
    "{text}\n-- \nThe parcel desk, branch {n}",
    "<style>p {{color: red}}</style><p>{text}</p><div>Sent from my phone</div>",
]
MAIL = [WRAPPERS[n % len(WRAPPERS)].format(text=text, n=n) for n, text in enumerate(TEXTS)]
FOUND = Boilerplate.find(MAIL)


def test_mail_is_stripped_to_what_its_writer_said():
    same = [
        tokenize(FOUND.strip(mail)) == tokenize(text)
        for mail, text in zip(MAIL, TEXTS, strict=True)
    ]
    assert np.mean(same) > 0.97


@pytest.mark.parametrize(
    "text", ["FYI\n> The lamp is broken.", NOTICE.format(n=1), "Kind regards,"]
)
def test_a_text_that_is_nothing_but_boilerplate_is_kept(text):
    assert tokenize(FOUND.strip(text)) == tokenize(text)


def test_a_repeated_subject_form_field_or_rating_is_content():
    texts = [f"Cannot log in\n{text}\nCategory: Access\n3/10" for text in TEXTS]
    assert tokenize(Boilerplate.find(texts).strip(texts[0])) == tokenize(texts[0])


@given(st.lists(st.sampled_from([*" \n>.<", "-- ", "Kind regards,", "<br>", "lamp ", NOTICE])))
def test_stripping_adds_no_word(parts):
    text = "".join(parts)
    assert set("".join(FOUND.strip(text).split())) <= set(text)


def test_boilerplate_steers_neither_the_labels_nor_the_suggestions(encodings, seeds, tmp_path):
    documents = Documents(Corpus(MAIL), encodings)
    outcome = run_round(documents, Supervision(LABELS, seeds), suggestions=20)
    assert accuracy([item.result for item in outcome.predictions]) > 0.8
    words = {word for item in outcome.suggestions for word in tokenize(item.rule.text)}
    assert words
    assert not words & {"regards", "confidential", "desk", "color", "wrote"}

    save_model(outcome.model, tmp_path)
    again = load_model(tmp_path).predict(Corpus(MAIL[:30]), documents.cache)
    assert [item.result for item in again] == [item.result for item in outcome.predictions[:30]]


def test_near_duplicates_count_once():
    texts = [f"Order {n} has not arrived, where is it?" for n in range(50)] + ["", "17", "18"]
    assert duplicate_groups(TokenIndex(texts)).tolist() == [0] * 50 + [50, 51, 52]
    assert len(np.unique(duplicate_groups(TokenIndex(TEXTS)))) > 0.98 * len(TEXTS)


def test_a_flood_of_one_message_does_not_bend_the_model(tickets, encodings, seeds):
    flood = [f"Automatic reminder {n}: invoice attached" for n in range(1000)]
    outcome = run_round(Documents(Corpus(TEXTS + flood), encodings), Supervision(LABELS, seeds))
    assert accuracy([item.result for item in outcome.predictions[: len(TOPICS)]]) > 0.8


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (TEXTS, True),
        (["invoice", "lost parcel"], True),
        (["Ich habe die Rechnung nicht bekommen."], False),
        (["Le colis est en retard et je veux une réponse."], False),
        (["我的包裹在哪里", "iPhone 的电池坏了"], False),
    ],
    ids=["tickets", "keywords", "German", "French", "Chinese"],
)
def test_the_language_is_told(texts, expected):
    assert is_english(TokenIndex(texts)) is expected
