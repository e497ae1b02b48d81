"""A MODEL_DIR of the first release opens whole, with no Label Studio and no Redis."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from format_1 import FIXTURES, load_json_lines, load_json_output
from regal_backend.server.app import create_app
from regal_backend.settings import Settings
from regal_backend.store import Link, ProjectStore
from support import regal

[RELEASED_STATUS] = load_json_output("status")
HELD_VERSION = RELEASED_STATUS["model"]["version"]
PINNED_ROWS = load_json_lines(FIXTURES / "pinned_export.jsonl")


@pytest.fixture
def model_directory(tmp_path, monkeypatch):
    directory = shutil.copytree(FIXTURES / "model_dir", tmp_path / "model_dir")
    monkeypatch.setenv("MODEL_DIR", str(directory))
    return directory


@pytest.mark.usefixtures("model_directory")
def test_status_has_the_released_values():
    [status] = json.loads(regal("status", "--json").stdout)
    # The other two say that Redis is not running.
    keys = RELEASED_STATUS.keys() - {"doing", "notes"}
    assert {key: status[key] for key in keys} == {key: RELEASED_STATUS[key] for key in keys}
    assert status["notes"][1:] == RELEASED_STATUS["notes"][1:]
    assert status["doing"].startswith("Stopped")


@pytest.mark.usefixtures("model_directory")
def test_models_list_has_the_released_values():
    listed = json.loads(regal("models", "list", "--project", 1, "--json").stdout)
    assert listed == load_json_output("models_list")


@pytest.mark.usefixtures("model_directory")
def test_pinned_model_exports_the_released_rows(tmp_path):
    for name in ("rows.jsonl", "tasks.json"):
        done = regal("export", "--project", 1, "--model", HELD_VERSION, "-o", tmp_path / name)
        assert done.returncode == 0, done.stderr
    assert load_json_lines(tmp_path / "rows.jsonl") == PINNED_ROWS
    tasks = json.loads((tmp_path / "tasks.json").read_bytes())
    is_annotated = ["annotations" in task for task in tasks]
    assert is_annotated == [row["source"] == "human" for row in PINNED_ROWS]


def test_held_model_is_served(model_directory):
    uid = ProjectStore(model_directory, 1).read(Link).uid
    tasks = [{"id": row["task_id"], "data": {"text": row["text"]}} for row in PINNED_ROWS]
    client = create_app(Settings.load()).test_client()
    results = client.post("/predict", json={"project": uid, "tasks": tasks}).json["results"]
    served = [(item["model_version"], item["result"][0]["value"]["choices"]) for item in results]
    assert served == [(HELD_VERSION, [row["label"]]) for row in PINNED_ROWS]


def test_metrics_have_the_released_names(model_directory):
    client = create_app(Settings.load()).test_client()
    client.get("/health")
    metrics = client.get("/metrics").text
    project_metrics = """error shards_waiting tasks rules annotations round_seconds
        trained_timestamp_seconds quality_ratio"""
    for name in project_metrics.split():
        assert f'regal_project_{name}{{project="1"}}' in metrics
    for name in ("regal_redis_up", "regal_jobs_waiting", "regal_workers"):
        assert f"# TYPE {name} gauge" in metrics
    assert 'regal_request_seconds_count{endpoint="health",status="200"} 1' in metrics


def test_table_of_a_newer_format_is_refused(model_directory, tmp_path):
    [path] = model_directory.glob("keep/*/models/*/predictions.parquet")
    pq.write_table(pq.read_table(path).replace_schema_metadata({"format": "2"}), path)
    done = regal("export", "--project", 1, "--model", HELD_VERSION, "-o", tmp_path / "rows.csv")
    assert done.returncode == 2
    assert f"{path} has format 2" in done.stderr


def test_export_refuses_to_overwrite_a_pinned_model(model_directory):
    [directory] = model_directory.glob("keep/*/models/*")
    before = (directory / "model.json").read_bytes()
    done = regal("export", "--project", 1, "--model", HELD_VERSION, "-o", directory / "model.json")
    assert (done.returncode, (directory / "model.json").read_bytes()) == (2, before)
