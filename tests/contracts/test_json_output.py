"""The `--json` output of the commands on files keeps the keys of the first release."""

import json
import shutil

import pytest

from format_1 import assert_has_released_keys, load_json_lines, load_json_output
from support import EXAMPLES, SEEDS_FILE, TICKETS, regal


def write_json_lines(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return path


def run_with_json(*arguments):
    done = regal(*arguments, "--json")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.fixture
def data_file(tmp_path):
    rows = [{"text": row["text"], "label": row["topic"]} for row in TICKETS[:40]]
    rows += [{"text": row["text"]} for row in TICKETS[40:120]]
    return write_json_lines(tmp_path / "tickets.jsonl", rows)


def test_search(data_file):
    assert run_with_json("search", data_file, "refund") == load_json_output("search")


def test_suggest(data_file):
    output = run_with_json("suggest", data_file, "--rules", SEEDS_FILE, "-n", 3)
    assert_has_released_keys(output, "suggest")


def test_assess(data_file):
    # A wrong annotation, so that the list of suspects has an item.
    wrong_row = {"text": "My parcel has no tracking and the delivery is late.", "label": "Account"}
    write_json_lines(data_file, [*load_json_lines(data_file), wrong_row])
    output = run_with_json("assess", data_file, "--rules", SEEDS_FILE)
    assert_has_released_keys(output, "assess_file")


@pytest.mark.parametrize(
    ("kind", "example", "source_key", "column"),
    [("classification", "tickets", "topic", "label"), ("spans", "recipes", "entities", "spans")],
)
def test_simulate(kind, example, source_key, column, tmp_path):
    examples = load_json_lines(EXAMPLES / f"{example}.jsonl")
    rows = [{"text": row["text"], column: row[source_key]} for row in examples]
    write_json_lines(tmp_path / "train.jsonl", rows[:100])
    write_json_lines(tmp_path / "test.jsonl", rows[100:130])
    shutil.copy(EXAMPLES / f"{example}.rules", tmp_path / "seeds.rules")
    output = run_with_json("simulate", tmp_path, "--decisions", 2, "--batch", 2)
    assert_has_released_keys(output, f"simulate_{kind}")
