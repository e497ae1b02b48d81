"""Helpers that tests of several folders use."""

import io
import json
import os
import shutil
import subprocess
import time
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import pytest

from regal_backend.cli.main import main
from regal_backend.demo.project import template
from regal_core.errors import MissingToolError

ROOT = Path(__file__).parent.parent
EXAMPLES = ROOT / "examples"
TICKETS_FILE = EXAMPLES / "tickets.jsonl"
SEEDS_FILE = EXAMPLES / "tickets.rules"
TICKETS = [json.loads(line) for line in TICKETS_FILE.read_text(encoding="utf-8").splitlines()]
TEXTS = [ticket["text"] for ticket in TICKETS]
TOPICS = [ticket["topic"] for ticket in TICKETS]
LABELS = sorted(set(TOPICS))


def require(*names):
    """The path of the first of these programs that is installed."""
    for name in names:
        if found := shutil.which(name):
            return found
    reason = f"{names[0]} is not installed"
    if os.environ.get("CI") == "true":
        pytest.fail(reason)
    pytest.skip(reason)


@contextmanager
def needs_knowledge():
    """Around what needs spaCy's English model or WordNet."""
    try:
        yield
    except MissingToolError as error:
        if os.environ.get("CI") == "true":
            raise
        pytest.skip(str(error))


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.1)
    return value


def regal(*arguments, variables=None):
    """Runs the command in this process, which saves importing torch again each time."""
    output, errors, status = io.StringIO(), io.StringIO(), 0
    with patch.dict(os.environ, variables or {}), redirect_stdout(output), redirect_stderr(errors):
        try:
            main([*map(str, arguments)])
        except SystemExit as ending:
            status = ending.code or 0
    return subprocess.CompletedProcess(arguments, status, output.getvalue(), errors.getvalue())


def classification_config(labels):
    return template("classification", labels, evidence=False)


def choice(control, value, to_name="text", origin="manual"):
    result = {"from_name": control, "to_name": to_name, "type": "choices"}
    return result | {"value": {"choices": [value]}} | ({"origin": origin} if origin else {})


def highlight(control, start, end, label):
    where = {"id": f"x{start}", "from_name": control, "to_name": "text", "origin": "manual"}
    return where | {"type": "labels", "value": {"start": start, "end": end, "labels": [label]}}


def answer(verdict, rule=None, label=None):
    """A verdict's result, as the rules project's editor submits it."""
    result = [choice("verdict", verdict, "stats")]
    if rule is not None:
        box = {"from_name": "rule", "to_name": "stats", "type": "textarea", "origin": "manual"}
        result.append(box | {"value": {"text": [rule]}})
    return result + ([choice("label", label, "stats")] if label else [])


def accuracy(predictions, truth=TOPICS):
    return sum(a == b for a, b in zip(predictions, truth, strict=True)) / len(truth)
