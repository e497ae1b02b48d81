"""Serving and keeping models, with no Label Studio."""

import subprocess
import sys
from datetime import UTC, datetime

import pytest

from regal_backend import predictor
from regal_backend.audit import compute_audit_share, lot
from regal_backend.jobs.shards import Orders
from regal_backend.labelled import LabelledTasks
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from regal_backend.shelf import Shelf
from regal_backend.store import Current, ProjectStore
from regal_core.corpus.corpus import MAX_CHARACTERS, Corpus
from regal_core.documents import Documents
from regal_core.errors import PostponedError, RegalError
from regal_core.kinds.protocol import Supervision
from regal_core.readings import Reading
from regal_core.round import run_round
from regal_core.rules.knowledge import english
from regal_core.rules.rules_file import parse_rules
from regal_core.rules.screening import screen
from regal_core.saved_model import load_model, save_model
from support import LABELS, TEXTS, classification_config, needs_knowledge

UID, CONFIG = "7.1", classification_config(LABELS)


@pytest.fixture(scope="module")
def outcome(tickets, seeds):
    return run_round(tickets, Supervision(LABELS, seeds))


@pytest.fixture
def store(tmp_path):
    return ProjectStore(tmp_path, 7)


@pytest.fixture
def add_model(store, outcome):
    def add(number, most_bytes=1e9, share=0):
        save_model(outcome.model, scratch := store.models / ".new")
        LabelledTasks.save(scratch, [0], [b""], outcome.predictions[:1], ["[]"], {})
        known = {"label_config": CONFIG, "control": None, "question": None, "audit_share": share}
        counts = {"seconds": 1, "tasks": 1, "encoded_tasks": 1, **vars(outcome.report)}
        named = {"uid": UID, "version": f"regal-r{number}", "round": number, "fingerprint": ""}
        model = Current(trained_at=datetime.now(UTC), **named, **known, **counts)
        Shelf(store, UID).add(model, scratch, most_bytes)
        return model

    return add


def server(store):
    return create_app(Settings(MODEL_DIR=store.model_dir)).test_client()


def predict(client, texts, first_id=1):
    tasks = [{"id": n, "data": {"text": text}} for n, text in enumerate(texts, first_id)]
    return client.post("/predict", json={"project": UID, "tasks": tasks}).json["results"]


def test_several_servers_agree_on_the_model_and_each_loads_it_once(store, add_model, monkeypatch):
    loaded, clients = [], [server(store), server(store)]
    monkeypatch.setattr(
        predictor, "load_model", lambda path: loaded.append(path) or load_model(path)
    )

    def versions():
        return {predict(c, [text])[0]["model_version"] for c in clients for text in TEXTS[:25]}

    first = add_model(1)
    assert (versions(), len(loaded)) == ({"regal-r1"}, 2)
    add_model(2)
    assert versions() == {"regal-r2"}
    Shelf(store, UID).serve(first)
    add_model(3)
    assert versions() == {"regal-r1"}


def test_a_request_too_large_to_encode_in_time_gets_what_is_ready(store, add_model, monkeypatch):
    monkeypatch.setattr(predictor, "_ENCODING_SECONDS", 0)
    add_model(1)
    found = predict(server(store), [f"{TEXTS[n % 600]} {n}" for n in range(20_000)])
    assert len(found) == 20_000
    assert 0 < sum(map(bool, found)) < 1000


def test_audited_empty_and_overlong_tasks_get_no_prediction(store, add_model):
    add_model(1, share=0.5)
    client = server(store)
    found = [predict(client, [TEXTS[n]], first_id=n)[0] for n in range(1, 13)]
    assert [not item for item in found] == [lot(n) < 0.5 for n in range(1, 13)]
    # Only the label stream asks for one task at a time.
    assert all(predict(client, TEXTS[:12]))
    add_model(2)
    found = predict(server(store), ["a bill", " ", "a" * (MAX_CHARACTERS + 1)])
    assert [*map(bool, found)] == [True, False, False]


def test_the_audit_sample_is_a_share_of_a_small_project_and_a_number_of_a_large_one():
    shares = {size: compute_audit_share(0.1, range(size), 0) for size in (2000, 50_000)}
    sizes = [sum(lot(n) < share for n in range(size)) for size, share in shares.items()]
    assert sizes == pytest.approx([200, 400], rel=0.15)


def test_old_models_go_at_the_budget_unless_they_are_pinned(store, add_model):
    shelf = Shelf(store, UID)
    shelf.pin(first := add_model(1))
    for number in range(2, 6):
        add_model(number, most_bytes=0)
    assert [model.round for model in shelf.models()] == [1, 4, 5]
    shelf.serve(shelf.find("1"))
    with pytest.raises(RegalError, match="is held"):
        shelf.unpin(first)


def test_a_damaged_model_gives_way_to_the_one_before(store, add_model):
    add_model(1)
    (store.folder_of(add_model(2)) / "weights.safetensors").write_bytes(b"")
    assert predict(server(store), ["a bill"]) == [[]]
    assert Shelf(store, UID).repair()
    assert predict(server(store), ["a bill"])[0]["model_version"] == "regal-r1"


def test_setup_answers_with_no_encoder_loaded_and_the_round_says_that_it_loads_one(tmp_path):
    code = f"""
import sys
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
asked = {{"project": 7, "schema": {CONFIG!r}}}
reply = create_app(Settings()).test_client().post("/setup", json=asked)
print(reply.status_code, {{"onnxruntime", "torch", "transformers"}} & sys.modules.keys())
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "200 set()\n"
    steps = []
    documents = Documents(
        Corpus(["a bill"]), tmp_path, progress=lambda *step: steps.append(step[0])
    )
    assert documents.features
    assert steps[0] == "Loading the encoder"


def test_a_rule_that_needs_much_parsed_waits_for_shard_jobs(store):
    matcher, rules = (
        Documents(Corpus(TEXTS[:50]), store.encodings).matcher,
        parse_rules("pos:VERB => A"),
    )
    matcher.patience = 100
    with needs_knowledge():
        english.pipeline()
    assert isinstance(screen(rules, matcher, ["A"]).set_aside[rules[0]], PostponedError)
    orders = Orders(store)
    orders.place([Reading("grammar", english.MODEL, Corpus(matcher.postponed))], "", "mark")
    for name in orders.names:
        orders.fulfil(name)
    assert (screen(rules, matcher, ["A"]).rules, orders.names) == (rules, [])


def test_a_held_model_that_is_damaged_gives_way_to_the_latest(store, add_model):
    (shelf := Shelf(store, UID)).serve(first := add_model(1))
    add_model(2)
    (store.folder_of(first) / "model.json").write_bytes(b"{")
    assert shelf.repair()
    assert store.current().version == "regal-r2"


def test_the_held_model_is_still_served_when_the_hold_is_corrupt(store, add_model):
    Shelf(store, UID).serve(add_model(1))
    add_model(2)
    (store.model_dir / "keep" / UID / "held.json").write_bytes(b"{")
    client = server(store)
    assert predict(client, ["a bill"])[0]["model_version"] == "regal-r1"
    response = client.post("/setup", json={"project": UID, "schema": CONFIG})
    assert response.json == {"model_version": "regal-r1"}


def test_a_new_model_and_its_pinned_copy_are_private(store, add_model):
    Shelf(store, UID).serve(add_model(1))
    paths = [*store.folder.rglob("*"), *store.model_dir.glob("keep/**"), store.folder]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
