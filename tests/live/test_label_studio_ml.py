import os
from pathlib import Path

import httpx
import pytest

from harness import Backend, LiveProject, label_of
from support import LABELS, ROOT, choice, classification_config, eventually, require

OWN_SERVER = f"""
import sys
sys.path.insert(0, {str(ROOT / "backend")!r})
from label_studio_ml.api import init_app
from model import RegalModel
init_app(RegalModel, model_dir=sys.argv[1]).run(host="127.0.0.1", port=int(sys.argv[2]))
"""


@pytest.fixture
def programs():
    return Path(require(str(ROOT / ".venv-label-studio-ml/bin/label-studio-ml"))).parent


def test_label_studio_ml_start_runs_our_server(programs, label_studio, studio, tmp_path):
    backend = Backend(label_studio, tmp_path, {"PATH": f"{programs}:{os.environ['PATH']}"})
    with backend.started([str(programs / "label-studio-ml"), "start", str(ROOT / "backend"), "-p"]):
        assert httpx.get(f"{backend.url}/health").json()["model_class"] == "REGAL"
        project = LiveProject(studio, backend).connect()
        assert label_of(project.next_task()["predictions"][0]) in LABELS


def test_the_model_predicts_and_retrains_in_that_packages_server(
    programs, label_studio, studio, tmp_path
):
    backend = Backend(label_studio, tmp_path, {"REGAL_SWEEP_SECONDS": "3600"})
    with backend.started([str(programs / "python"), "-c", OWN_SERVER, str(tmp_path / "theirs")]):
        first = LiveProject(studio, backend).connect()
        second = LiveProject(studio, backend, config=classification_config(["Money", "Other"]))
        second.connect(rules=None)
        assert label_of(first.next_task()["predictions"][0]) in LABELS
        assert label_of(second.next_task()["predictions"][0]) in ("Money", "Other")

        first.annotate(first.task_ids[5], [choice("label", "Billing")])
        eventually(lambda: first.status().model.annotations == 1)
        first.write_rule("courier", "Delivery")
        eventually(lambda: first.status().model.rules == 13)
