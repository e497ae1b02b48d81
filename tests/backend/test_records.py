"""Corrupt, newer and older records, under `keep/` and elsewhere."""

import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from regal_backend.records import Record, RecordError
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from regal_backend.shelf import Shelf
from regal_backend.store import (
    Activity,
    ChangedSettings,
    Current,
    Held,
    Link,
    ProjectStore,
    kept,
    known_projects,
)
from regal_core.errors import RegalError

UID = "7.1"
NEWER_CONTENT = b'{"format": 99, "version": "regal-r1"}'
CORRUPT_CONTENTS = [
    b"",
    b'{"format": 1, "bef',
    b"\xff\x00",
    b"[]",
    b"{}",
    b'{"format": "1"}',
    b'{"format": 1, "befor": {}}',
    b'{"format": 1, "before": 3, "doing": 3}',
]


def add_model(store, round_number):
    counts = ("tasks", "encoded_tasks", "rules", "rejected_rules", "annotations", "seconds")
    model = Current(
        uid=UID,
        version=f"regal-r{round_number}",
        round=round_number,
        fingerprint="",
        label_config="",
        control=None,
        question=None,
        audit_share=0,
        trained_at=datetime.now(UTC),
        covered_documents=1,
        **dict.fromkeys(counts, 1),
    )
    Shelf(store, UID).add(model, store.models / ".new", 1e9)
    return model


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def store(tmp_path):
    """A project with two models, of which the first is held."""
    store = ProjectStore(tmp_path, 7)
    Shelf(store, UID).serve(add_model(store, 1))
    add_model(store, 2)
    return store


@pytest.mark.parametrize("content", [*CORRUPT_CONTENTS, NEWER_CONTENT])
def test_an_unreadable_durable_record_is_an_error_and_is_preserved(tmp_path, content):
    records = kept(tmp_path, UID)
    records.write(ChangedSettings())
    (path := records.folder / "changedsettings.json").write_bytes(content)
    for operation, argument in [
        (records.read, ChangedSettings),
        (records.write, ChangedSettings()),
        (records.remove, ChangedSettings),
    ]:
        with pytest.raises(RecordError, match=re.escape(str(path))):
            operation(argument)
    assert path.read_bytes() == content


@given(data=st.data())
def test_a_truncated_durable_record_never_reads_as_a_record(tmp_path_factory, data):
    records = kept(tmp_path_factory.getbasetemp() / "truncated", UID)
    content = ChangedSettings(before={"sampling": "é"}).model_dump_json().encode()
    records.folder.mkdir(parents=True, exist_ok=True)
    length = data.draw(st.integers(0, len(content) - 1))
    records.get_path(ChangedSettings).write_bytes(content[:length])
    with pytest.raises(RecordError, match="is corrupt"):
        records.read(ChangedSettings)


@pytest.mark.parametrize("content", CORRUPT_CONTENTS)
def test_a_corrupt_rebuildable_record_is_rebuilt(store, content):
    store.get_path(Activity).write_bytes(content)
    store.report(doing="Training")
    assert store.read(Activity) == Activity(doing="Training")


def test_a_newer_rebuildable_record_is_an_error_for_its_project_only(store):
    store.get_path(Link).write_bytes(NEWER_CONTENT)
    store.get_path(Activity).write_bytes(NEWER_CONTENT)
    with pytest.raises(RecordError, match=r"activity\.json has format 99.* up to 1"):
        store.report(doing="Training")
    assert known_projects(store.model_dir) == [7]
    client = create_app(Settings(MODEL_DIR=store.model_dir)).test_client()
    assert 'regal_project_error{project="7"} 1.0' in client.get("/metrics").text


def test_a_subclass_with_format_2_migrates_format_1(tmp_path):
    records = kept(tmp_path, UID)
    records.write(Held(version="regal-r1"))

    class HeldFormat2(Record):
        format: int = 2
        versions: list[str]

        @classmethod
        def migrate_fields(cls, fields):
            return {"versions": [fields["version"]]}

    records.get_path(Held).rename(path := records.get_path(HeldFormat2))
    assert records.read(HeldFormat2) == HeldFormat2(versions=["regal-r1"])
    records.write(HeldFormat2(versions=[]))
    assert json.loads(path.read_bytes()) == {"format": 2, "versions": []}


@pytest.mark.parametrize("content", [b"{", NEWER_CONTENT])
@pytest.mark.parametrize("name", ["held.json", "models/regal-r1/current.json"])
def test_an_unreadable_hold_is_preserved_and_annotators_still_get_the_held_model(
    store, name, content
):
    shelf, first_model = Shelf(store, UID), store.current()
    (path := store.model_dir / "keep" / UID / name).write_bytes(content)
    expected = read_tree(store.model_dir / "keep")
    for operation in (store.current, shelf.repair, shelf.describe):
        with pytest.raises(RecordError, match=re.escape(str(path))):
            operation()
    with pytest.raises(RegalError):
        shelf.unpin(first_model)
    shelf.evict(0)
    assert read_tree(store.model_dir / "keep") == expected
    assert store.get_prediction_model(UID) == first_model
    assert store.get_prediction_model("7.2") is None


def test_a_corrupt_assessment_is_not_pinned_and_a_pinned_one_is_not_removed(store):
    shelf, model = Shelf(store, UID), store.latest()
    (store.folder_of(model) / "assessed.json").write_bytes(b"{")
    path = shelf.pin(model) / "assessed.json"
    assert store.assessed(model) is None
    path.write_bytes(b"{")
    with pytest.raises(RecordError, match=re.escape(str(path))):
        shelf.unpin(model)
    assert path.read_bytes() == b"{"
